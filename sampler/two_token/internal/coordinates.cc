#include "sampler/two_token/internal/coordinates.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "Eigen/Eigenvalues"

namespace kbt::internal {
namespace {

// The Hessian costs the square of the width, so wider tables are only scaled.
constexpr size_t kWidestDecorrelated = 500;

// Features are taken as collinear along a direction with less than this share of the curvature that
// the steepest one has.
constexpr double kLeastEigenvalue = 1e-14;

Eigen::Map<Eigen::VectorXd> AsVector(std::span<double> values) {
  return {values.data(), std::ssize(values)};
}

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

void Coordinates::Adapt(std::span<const double> margins, bool may_subsample) {
  const bool narrow = width_ <= kWidestDecorrelated;
  stride_ =
      may_subsample && narrow ? std::max<size_t>(1, points_.size() / (2000 + 40 * width_)) : 1;
  // Of each point in the sample, times the points that it stands for.
  std::vector<double> curvature;
  for (size_t i = 0; i < points_.size(); i += stride_) {
    const double odds = std::exp(-std::min(std::abs(margins[i]), 600.0));
    curvature.push_back(slack() * odds / ((1 + odds) * (1 + odds)));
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

// False if it had to leave a direction out.
bool Coordinates::Decorrelate(std::span<const double> curvature) {
  constexpr size_t kBatch = 64;
  const Eigen::Index size = std::ssize(step_);
  Eigen::MatrixXd hessian = Eigen::MatrixXd::Zero(size, size);
  Eigen::MatrixXd batch;
  for (size_t first = 0; first < curvature.size(); first += kBatch) {
    const size_t end = std::min(first + kBatch, curvature.size());
    batch.resize(size, static_cast<Eigen::Index>(end - first));
    double* entry = batch.data();
    for (size_t i = first; i < end; ++i) {
      const double* x = points_.row(i * stride_);
      const double root = std::sqrt(curvature[i]);
      for (size_t j = 0; j < width_; ++j) *entry++ = (x[j] - center_[j]) * root * step_[j];
      *entry++ = root * step_[width_];
    }
    hessian.selfadjointView<Eigen::Lower>().rankUpdate(batch);
  }
  hessian.diagonal().head(size - 1) +=
      (AsVector(step_).head(size - 1) * std::sqrt(l2_)).cwiseAbs2();

  const Eigen::SelfAdjointEigenSolver<Eigen::MatrixXd> solver(hessian);
  const Eigen::ArrayXd values = solver.eigenvalues();
  const auto is_kept = values > kLeastEigenvalue * values.maxCoeff();
  whitening_ = solver.eigenvectors() * is_kept.select(values.rsqrt(), 0).matrix().asDiagonal();
  return size - is_kept.count() == std::ranges::count(unit_, 0.0) + (points_.with_bias ? 0 : 1);
}

void Coordinates::FromGradient(std::span<double> gradient) const {
  for (size_t j = 0; j <= width_; ++j) gradient[j] *= step_[j];
  if (whitening_.size() > 0) AsVector(gradient) = whitening_.transpose() * AsVector(gradient);
}

void Coordinates::ToParameters(std::span<double> move) const {
  if (whitening_.size() > 0) AsVector(move) = whitening_ * AsVector(move);
  for (size_t j = 0; j <= width_; ++j) move[j] *= step_[j];
}

}  // namespace kbt::internal
