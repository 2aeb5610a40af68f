// Minimises the logistic loss.

#ifndef KBT_SAMPLER_TWO_TOKEN_LIKELIHOOD_H_
#define KBT_SAMPLER_TWO_TOKEN_LIKELIHOOD_H_

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

namespace kbt::internal {

// Finite features, and labels of 0 or 1.
struct Points {
  std::span<const double> features;
  std::span<const uint8_t> labels;
  bool with_bias = true;

  size_t size() const { return labels.size(); }
  size_t width() const { return features.size() / labels.size(); }
  const double* row(size_t i) const { return features.data() + i * width(); }
  double sign(size_t i) const { return labels[i] != 0 ? 1 : -1; }
};

// The loss of a point whose own label has these log-odds: -ln sigmoid(margin).
inline double LossAt(double margin) {
  return std::max(-margin, 0.0) + std::log1p(std::exp(-std::abs(margin)));
}

struct Minimum {
  std::vector<double> weights;
  double bias = 0;
  std::vector<double> margins;  // The log-odds that the model gives each point's own label.
  bool converged = false;
  int iterations = 0;
};

// If a plane parts the points, and there is no penalty, it stops once each is within 1e-6 of
// certain.
Minimum Minimise(const Points& points, double l2, int max_iterations);

}  // namespace kbt::internal

#endif  // KBT_SAMPLER_TWO_TOKEN_LIKELIHOOD_H_
