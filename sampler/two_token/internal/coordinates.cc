#include "sampler/two_token/internal/coordinates.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace kbt::internal {
namespace {

// The Hessian costs the square of the width, so wider tables are only scaled.
constexpr size_t kWidestDecorrelated = 500;

// A feature is taken as a mix of the earlier ones if less than this share of its curvature is its
// own.
constexpr double kLeastPivot = 1e-13;

}  // namespace

Coordinates::Coordinates(const Points& points, double l2)
    : points_(points),
      width_(points.width()),
      l2_(l2),
      unit_(width_),
      center_(width_),
      step_(width_ + 1) {
  std::vector<double> low(points.row(0), points.row(0) + width_);
  std::vector<double> high = low;
  for (size_t i = 0; i < points.size(); ++i) {
    const double* x = points.row(i);
    for (size_t j = 0; j < width_; ++j) {
      low[j] = std::min(low[j], x[j]);
      high[j] = std::max(high[j], x[j]);
    }
  }
  for (size_t j = 0; j < width_; ++j) {
    const bool useless = low[j] == high[j] && (points.with_bias || low[j] == 0);
    unit_[j] = useless ? 0 : 1 / std::max({-low[j], high[j], 1e-300});
  }
}

void Coordinates::Adapt(std::span<const double> margins, bool thrifty) {
  const bool narrow = width_ <= kWidestDecorrelated;
  stride_ = thrifty && narrow ? std::max<size_t>(1, points_.size() / (2000 + 40 * width_)) : 1;
  std::vector<double>
      curvature;  // Of each point in the sample, times the points that it stands for.
  for (size_t i = 0; i < points_.size(); i += stride_) {
    const double rarer = std::exp(-std::min(std::abs(margins[i]), 600.0));
    curvature.push_back(slack() * rarer / ((1 + rarer) * (1 + rarer)));
  }
  Scale(curvature);
  if (narrow && !Decorrelate(curvature) && stride_ > 1)
    Adapt(margins, false);  // It may have missed a rare feature.
}

void Coordinates::Scale(std::span<const double> curvature) {
  const double total = std::accumulate(curvature.begin(), curvature.end(), 0.0);
  std::vector<double> sums(width_);
  for (size_t i = 0; points_.with_bias && i < curvature.size(); ++i) {
    AddCentred(curvature[i] / total, points_.row(i * stride_), center_, sums.data());
  }
  for (size_t j = 0; j < width_; ++j) center_[j] += sums[j];
  std::ranges::fill(sums, 0);
  for (size_t i = 0; i < curvature.size(); ++i) {
    const double* x = points_.row(i * stride_);
    for (size_t j = 0; j < width_; ++j) {
      const double scaled = (x[j] - center_[j]) * unit_[j];  // So that its square cannot overflow.
      sums[j] += curvature[i] * scaled * scaled;
    }
  }
  for (size_t j = 0; j < width_; ++j) {
    step_[j] = sums[j] > 0 ? 1 / std::hypot(std::sqrt(sums[j]) / unit_[j], std::sqrt(l2_)) : 0;
  }
  step_[width_] = points_.with_bias ? 1 / std::sqrt(total) : 0;
}

// False if it had to leave a feature out.
bool Coordinates::Decorrelate(std::span<const double> curvature) {
  const size_t size = width_ + 1;
  factor_.assign(size * size, 0);
  std::vector<double> v(size);
  for (size_t i = 0; i < curvature.size(); ++i) {
    const double* x = points_.row(i * stride_);
    const double root = std::sqrt(curvature[i]);
    for (size_t j = 0; j < size; ++j) v[j] = (j < width_ ? x[j] - center_[j] : 1) * root * step_[j];
    for (size_t j = 0; j < size; ++j) {
      for (size_t k = 0; k <= j; ++k) Factor(j, k) += v[j] * v[k];
    }
  }
  bool complete = true;
  for (size_t j = 0; j < size; ++j) {
    if (j < width_) Factor(j, j) += l2_ * step_[j] * step_[j];
    for (size_t k = 0; k <= j; ++k) {
      const double left =
          Factor(j, k) - std::inner_product(&Factor(j, 0), &Factor(j, k), &Factor(k, 0), 0.0);
      Factor(j, k) = k < j ? left * Factor(k, k) : left > kLeastPivot ? 1 / std::sqrt(left) : 0;
    }
    complete &= Factor(j, j) > 0 || (j < width_ ? unit_[j] == 0 : !points_.with_bias);
  }
  return complete;
}

void Coordinates::FromGradient(std::span<double> gradient) const {
  for (size_t j = 0; j <= width_; ++j) {
    gradient[j] *= step_[j];
    if (factor_.empty()) continue;
    for (size_t k = 0; k < j; ++k) gradient[j] -= Factor(j, k) * gradient[k];
    gradient[j] *= Factor(j, j);
  }
}

void Coordinates::ToParameters(std::span<double> move) const {
  for (size_t j = width_ + 1; !factor_.empty() && j-- > 0;) {
    move[j] *= Factor(j, j);
    for (size_t k = 0; k < j; ++k) move[k] -= Factor(j, k) * move[j];
  }
  for (size_t j = 0; j <= width_; ++j) move[j] *= step_[j];
}

}  // namespace kbt::internal
