// Whether a plane parts the classes. If every margin is positive, the model itself is one. If not,
// a point that stays in doubt at the minimum must lie on any such plane, or the model could have
// gained by turning toward it. So the plane's normal is orthogonal to all those points, and the
// question comes up again for what is left of the others in fewer dimensions.

#include <vector>

#include "Eigen/QR"
#include "sampler/two_token/internal/likelihood.h"

namespace kbt::internal {
namespace {

using Vector = std::vector<double>;
using Matrix = Eigen::MatrixXd;

constexpr double kDoubtfulMargin = 1;
constexpr double kNegligible = 1e-9;  // Of a point's length: what is left is rounding.

// Gives points as vectors, with a last coordinate for the bias, in units that make the spread of
// the doubtful points 1 in every feature that they spread in.
class Frame {
 public:
  Frame(const Points& points, const std::vector<size_t>& doubtful)
      : points_(points), origin_(points.width()), spread_(points.width()) {
    if (!points.with_bias) {  // These came from an earlier round, and are in such units already.
      spread_.assign(points.width(), 1);
      return;
    }
    std::copy_n(points.row(doubtful[0]), points.width(), origin_.begin());
    const auto widen = [&](size_t i, Vector& spread) {
      const double* x = points.row(i);
      for (size_t j = 0; j < spread.size(); ++j)
        spread[j] = std::max(spread[j], std::abs(x[j] - origin_[j]));
    };
    for (const size_t i : doubtful) widen(i, spread_);
    if (std::ranges::count(spread_, 0.0) == 0) return;
    Vector of_all(points.width(), 1e-300);
    for (size_t i = 0; i < points.size(); ++i) widen(i, of_all);
    for (size_t j = 0; j < spread_.size(); ++j)
      spread_[j] = spread_[j] > 0 ? spread_[j] : of_all[j];
  }

  Eigen::Index dimensions() const { return std::ssize(spread_) + (points_.with_bias ? 1 : 0); }

  // Of length 1.
  Eigen::VectorXd operator[](size_t i) const {
    Eigen::VectorXd v = Eigen::VectorXd::Ones(dimensions());
    for (size_t j = 0; j < spread_.size(); ++j)
      v.data()[j] = (points_.row(i)[j] - origin_[j]) / spread_[j];
    return v.stableNormalized();
  }

 private:
  const Points& points_;
  Vector origin_;
  Vector spread_;
};

// An orthonormal basis of the points' span. It takes them in batches, since the first few mostly
// span everything.
Matrix BasisOf(const Frame& frame, std::span<const size_t> points) {
  const Eigen::Index dimensions = frame.dimensions();
  Matrix basis(dimensions, 0);
  while (!points.empty() && basis.cols() < dimensions) {
    const Eigen::Index count = std::min(std::ssize(points), dimensions + 32);
    basis.conservativeResize(dimensions, basis.cols() + count);
    for (Eigen::Index i = 0; i < count; ++i) basis.rightCols(count).col(i) = frame[points[i]];
    points = points.subspan(count);
    Eigen::ColPivHouseholderQR<Matrix> qr(basis);
    basis = qr.householderQ() * Matrix::Identity(dimensions, qr.setThreshold(kNegligible).rank());
  }
  return basis;
}

}  // namespace

bool IsSeparated(const Points& points, const Minimum& minimum, int max_iterations) {
  if (std::ranges::min(minimum.margins) > 0) return true;
  std::vector<size_t> doubtful;
  for (size_t i = 0; i < points.size(); ++i) {
    if (minimum.margins[i] <= kDoubtfulMargin) doubtful.push_back(i);
  }
  const Frame frame(points, doubtful);
  const Matrix basis = BasisOf(frame, doubtful);
  if (basis.cols() == frame.dimensions()) return false;

  Vector features;
  std::vector<uint8_t> labels;
  for (size_t i = 0; i < points.size(); ++i) {
    if (minimum.margins[i] <= kDoubtfulMargin) continue;
    Eigen::VectorXd outside = frame[i];
    outside -= basis * (basis.transpose() * outside);
    if (outside.norm() <= kNegligible) continue;
    outside.normalize();
    outside -= basis * (basis.transpose() * outside);  // The rounding of the first pass.
    // A coordinate that is only rounding must be 0, or the search would scale it up and use it.
    for (const double value : outside)
      features.push_back(std::abs(value) < kNegligible ? 0 : value);
    labels.push_back(points.labels[i]);
  }
  if (labels.empty()) return false;
  const Points rest = {features, labels, /*with_bias=*/false};
  return IsSeparated(rest, Minimise(rest, 0, max_iterations), max_iterations);
}

}  // namespace kbt::internal
