// Coordinates in which the logistic loss curves alike in every direction. In them a search is
// blind to the features' units and correlations, and half the squared gradient is what remains to
// be gained.

#ifndef KBT_SAMPLER_TWO_TOKEN_INTERNAL_COORDINATES_H_
#define KBT_SAMPLER_TWO_TOKEN_INTERNAL_COORDINATES_H_

#include <cstddef>
#include <span>
#include <vector>

#include "Eigen/Core"
#include "sampler/two_token/internal/points.h"

namespace kbt::internal {

// Vectors hold a value for each weight, and last one for the log-odds at center().
class Coordinates {
 public:
  Coordinates(const Points& points, double l2);

  // Fits them to the curvature at the points' margins. If `may_subsample`, a sample of a long
  // table will do.
  void Adapt(std::span<const double> margins, bool may_subsample);

  const std::vector<double>& center() const { return center_; }

  // The true squared gradient is at most this many times the one seen through a sample.
  double slack() const { return static_cast<double>(stride_); }

  void FromGradient(std::span<double> gradient) const;
  void ToParameters(std::span<double> move) const;

 private:
  void Scale(std::span<const double> curvature);
  bool Decorrelate(std::span<const double> curvature);

  const Points& points_;
  const size_t width_;
  const double l2_;
  std::vector<double> unit_;    // One over each feature's largest size; 0 if it can tell nothing.
  std::vector<double> center_;  // The mean of the points, weighted by their curvature.
  std::vector<double> step_;    // Scales the Hessian's diagonal to 1.
  Eigen::MatrixXd whitening_;   // The scaled Hessian's inverse square root; empty for a wide table.
  size_t stride_ = 1;
};

// sums += factor * (x - center). Centring first keeps the digits of a feature with a large offset.
inline void AddCentred(double factor, const double* __restrict x, const std::vector<double>& center,
                       double* __restrict sums) {
  for (size_t j = 0; j < center.size(); ++j) sums[j] += factor * (x[j] - center[j]);
}

}  // namespace kbt::internal

#endif  // KBT_SAMPLER_TWO_TOKEN_INTERNAL_COORDINATES_H_
