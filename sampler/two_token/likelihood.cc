#include "sampler/two_token/likelihood.h"

#include <lbfgs.h>

#include <memory>
#include <new>
#include <numeric>
#include <utility>

namespace kbt::internal {
namespace {

// In coordinates where the curvature is 1, half the squared gradient is what remains to be gained.
// The search goes on until double cannot show that gain; a little short of it is still converged.
constexpr double kFinished = 1e-15;
constexpr double kConverged = 1e-12;
constexpr double kCertainLoss = 1e-6;
constexpr int kIterationsPerRound = 200;

// The loss, in coordinates centred on the points still in doubt and scaled by their curvature.
// That makes the search blind to the features' units. Each round of L-BFGS starts by choosing the
// coordinates afresh, or one far outlier could hide how much the others have left to gain.
class Search {
 public:
  Search(const Points& points, double l2)
      : points_(points),
        width_(points.width()),
        l2_(l2),
        weights_(width_),
        center_(width_),
        unit_(width_),
        step_(width_ + 1),
        gradient_(width_ + 1),
        margins_(points.size()) {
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

  Minimum Run(int max_iterations) && {
    for (double previous = INFINITY;;) {
      Rescale();
      Evaluate();
      const bool stuck = !(loss_ < previous);
      if (Done() || stuck || iterations_ >= max_iterations) break;
      previous = loss_;
      Descend(std::min(kIterationsPerRound, max_iterations - iterations_));
    }
    const double bias =
        offset_ - std::inner_product(weights_.begin(), weights_.end(), center_.begin(), 0.0);
    const bool converged = Remaining() <= kConverged * loss_;
    return {std::move(weights_), bias, std::move(margins_), converged, iterations_};
  }

 private:
  // Sets margins_, loss_ and gradient_, which is in the scaled coordinates.
  void Evaluate() {
    std::ranges::fill(gradient_, 0);
    double lost = 0;  // Kahan's sum: the line search lives on the last digits of the loss.
    loss_ = 0;
    for (size_t i = 0; i < points_.size(); ++i) {
      const double* x = points_.row(i);
      const double margin = margins_[i] = points_.sign(i) * (offset_ + Field(x));
      const double rarer = std::exp(-std::abs(margin));
      const double term = std::max(-margin, 0.0) + std::log1p(rarer) - lost;
      const double sum = loss_ + term;
      lost = (sum - loss_) - term;
      loss_ = sum;
      const double pull = -points_.sign(i) * (margin > 0 ? rarer : 1) / (1 + rarer);
      AddCentred(pull, x, center_.data(), gradient_.data());
      gradient_[width_] += pull;
    }
    for (size_t j = 0; j < width_; ++j) {
      loss_ += l2_ / 2 * weights_[j] * weights_[j];
      gradient_[j] += l2_ * weights_[j];
    }
    for (size_t j = 0; j <= width_; ++j) gradient_[j] *= step_[j];
  }

  // Eight sums side by side, which the compiler turns into vectors.
  double Field(const double* x) const {
    double sums[8] = {};
    size_t j = 0;
    for (; j + 8 <= width_; j += 8) {
      for (size_t k = 0; k < 8; ++k) sums[k] += (x[j + k] - center_[j + k]) * weights_[j + k];
    }
    double field = std::accumulate(sums, sums + 8, 0.0);
    for (; j < width_; ++j) field += (x[j] - center_[j]) * weights_[j];
    return field;
  }

  void AddCentred(double factor, const double* __restrict x, const double* __restrict center,
                  double* __restrict sums) const {
    for (size_t j = 0; j < width_; ++j) sums[j] += factor * (x[j] - center[j]);
  }

  // Changes the coordinates, and not the model.
  void Rescale() {
    std::vector<double>& curvature = margins_;  // Evaluate fills it again.
    for (double& value : curvature) {
      const double rarer = std::exp(-std::min(std::abs(value), 600.0));
      value = rarer / ((1 + rarer) * (1 + rarer));
    }
    const double total = std::accumulate(curvature.begin(), curvature.end(), 0.0);
    std::vector<double> sums(width_);
    for (size_t i = 0; points_.with_bias && i < points_.size(); ++i) {
      AddCentred(curvature[i] / total, points_.row(i), center_.data(), sums.data());
    }
    for (size_t j = 0; j < width_; ++j) {
      const double moved = center_[j] + sums[j];
      offset_ += (moved - center_[j]) * weights_[j];
      center_[j] = moved;
      sums[j] = 0;
    }
    for (size_t i = 0; i < points_.size(); ++i) {
      const double* x = points_.row(i);
      for (size_t j = 0; j < width_; ++j) {
        const double scaled =
            (x[j] - center_[j]) * unit_[j];  // So that its square cannot overflow.
        sums[j] += curvature[i] * scaled * scaled;
      }
    }
    for (size_t j = 0; j < width_; ++j) {
      step_[j] = sums[j] > 0 ? 1 / std::hypot(std::sqrt(sums[j]) / unit_[j], std::sqrt(l2_)) : 0;
    }
    step_[width_] = points_.with_bias ? 1 / std::sqrt(total) : 0;
  }

  double Remaining() const {
    return std::inner_product(gradient_.begin(), gradient_.end(), gradient_.begin(), 0.0);
  }
  bool Done() const {
    return Remaining() <= kFinished * loss_ || (l2_ == 0 && loss_ < kCertainLoss);
  }

  // One round. liblbfgs moves from 0, which stands for the model as it now is.
  void Descend(int iterations) {
    const int size = static_cast<int>(width_) + 1;
    const std::unique_ptr<double, void (*)(double*)> move(lbfgs_malloc(size), lbfgs_free);
    if (!move) throw std::bad_alloc();
    std::fill_n(move.get(), size, 0);
    start_ = weights_;
    start_.push_back(offset_);
    lbfgs_parameter_t parameters;
    lbfgs_parameter_init(&parameters);
    parameters.m = 40;
    parameters.epsilon = 0;  // Done decides.
    parameters.max_iterations = iterations;
    const auto evaluate = [](void* self, const double* at, double* gradient, int, double) {
      auto& search = *static_cast<Search*>(self);
      search.MoveTo(at);
      std::ranges::copy(search.gradient_, gradient);
      return search.loss_;
    };
    const auto progress = [](void* self, const double*, const double*, double, double, double,
                             double, int, int, int) {
      auto& search = *static_cast<Search*>(self);
      ++search.iterations_;
      return static_cast<int>(search.Done());
    };
    // Whatever its status, it leaves its best point, and Run judges that for itself.
    lbfgs(size, move.get(), nullptr, evaluate, progress, this, &parameters);
    MoveTo(move.get());
  }

  void MoveTo(const double* at) {
    bool moved = false;
    for (size_t j = 0; j <= width_; ++j) {
      double& parameter = j < width_ ? weights_[j] : offset_;
      const double value = start_[j] + at[j] * step_[j];
      moved |= std::exchange(parameter, value) != value;
    }
    if (moved) Evaluate();
  }

  const Points& points_;
  const size_t width_;
  const double l2_;

  // The model is offset_ + weights_ . (x - center_).
  std::vector<double> weights_;
  std::vector<double> center_;
  double offset_ = 0;

  std::vector<double> unit_;   // One over each feature's largest size; 0 if it can tell nothing.
  std::vector<double> step_;   // What a move of 1 adds to each weight, and last to the offset.
  std::vector<double> start_;  // The weights and the offset at the start of the round.
  std::vector<double> gradient_;
  std::vector<double> margins_;
  double loss_ = 0;
  int iterations_ = 0;
};

}  // namespace

Minimum Minimise(const Points& points, double l2, int max_iterations) {
  return Search(points, l2).Run(max_iterations);
}

}  // namespace kbt::internal
