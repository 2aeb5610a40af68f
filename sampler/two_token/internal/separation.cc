// If every margin is positive, the model itself is such a plane. If not, a point that stays in
// doubt at the minimum must lie on any such plane, or the model could have gained by turning toward
// it. So the plane's normal is orthogonal to all those points, and the question comes up again for
// what is left of the others in fewer dimensions.

#include "sampler/two_token/internal/separation.h"

#include <numeric>

namespace kbt::internal {
namespace {

using Vector = std::vector<double>;

constexpr double kDoubtfulMargin = 1;
constexpr double kNegligible = 1e-9;  // Of a point's length: what is left is rounding.

double Dot(const Vector& a, const Vector& b) {
  return std::inner_product(a.begin(), a.end(), b.begin(), 0.0);
}

// An orthonormal basis that grows.
class Span {
 public:
  size_t rank() const { return basis_.size(); }

  // Leaves the unit vector along the part of `v` outside the span. False if there is none.
  bool Reduce(Vector& v) const {
    const double length = std::sqrt(Dot(v, v));
    for (int pass = 0; pass < 2; ++pass) {  // The second takes out the rounding of the first.
      for (const Vector& axis : basis_) {
        const double along = Dot(v, axis);
        for (size_t j = 0; j < v.size(); ++j) v[j] -= along * axis[j];
      }
      const double left = std::sqrt(Dot(v, v));
      if (left <= kNegligible * (pass == 0 ? length : 1)) return false;
      for (double& value : v) value /= left;
    }
    return true;
  }

  void Add(Vector v) {
    if (Reduce(v)) basis_.push_back(std::move(v));
  }

 private:
  std::vector<Vector> basis_;
};

// Gives points as vectors, with a last coordinate for the bias, in units that make the spread of
// the doubtful points 1 in every feature that they spread in.
class Frame {
 public:
  Frame(const Points& points, const std::vector<size_t>& doubtful)
      : points_(points), origin_(points.width()), spread_(points.width()) {
    if (!points.with_bias) {  // These came from Span::Reduce, and are in such units already.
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

  size_t dimensions() const { return spread_.size() + (points_.with_bias ? 1 : 0); }

  Vector operator[](size_t i) const {
    Vector v(dimensions(), 1);
    for (size_t j = 0; j < spread_.size(); ++j)
      v[j] = (points_.row(i)[j] - origin_[j]) / spread_[j];
    return v;
  }

 private:
  const Points& points_;
  Vector origin_;
  Vector spread_;
};

}  // namespace

bool IsSeparated(const Points& points, const Minimum& minimum, int max_iterations) {
  if (std::ranges::min(minimum.margins) > 0) return true;
  std::vector<size_t> doubtful;
  for (size_t i = 0; i < points.size(); ++i) {
    if (minimum.margins[i] <= kDoubtfulMargin) doubtful.push_back(i);
  }
  const Frame frame(points, doubtful);
  Span span;
  for (const size_t i : doubtful) {
    span.Add(frame[i]);
    if (span.rank() == frame.dimensions()) return false;
  }

  Vector features;
  std::vector<uint8_t> labels;
  for (size_t i = 0; i < points.size(); ++i) {
    if (Vector v = frame[i]; minimum.margins[i] > kDoubtfulMargin && span.Reduce(v)) {
      // A coordinate that is only rounding must be 0, or the search would scale it up and use it.
      for (const double value : v) features.push_back(std::abs(value) < kNegligible ? 0 : value);
      labels.push_back(points.labels[i]);
    }
  }
  if (labels.empty()) return false;
  const Points rest = {features, labels, /*with_bias=*/false};
  return IsSeparated(rest, Minimise(rest, 0, max_iterations), max_iterations);
}

}  // namespace kbt::internal
