#include "sampler/two_token/internal/likelihood.h"

#include <lbfgs.h>

#include <numeric>
#include <utility>

#include "hwy/cache_control.h"
#include "sampler/two_token/internal/coordinates.h"

namespace kbt::internal {
namespace {

// What remains to be gained, as a share of the loss. The search goes on until double can barely
// show the gain; well short of that is still converged.
constexpr double kFinished = 1e-13;
constexpr double kConverged = 1e-10;
constexpr double kPerfectLoss = 1e-6;
constexpr int kIterationsPerRound = 50;
constexpr int kSubsampledRounds = 2;
constexpr size_t kRun = 16;

// Rounds of L-BFGS, each in coordinates that suit the points still in doubt. With coordinates
// chosen once, one far outlier could hide how much the others have left to gain.
class Search {
 public:
  Search(const Points& points, double l2)
      : points_(points),
        width_(points.width()),
        l2_(l2),
        coordinates_(points, l2),
        parameters_(width_ + 1),
        gradient_(width_ + 1),
        margins_(points.size()) {}

  Minimum Run(int max_iterations) && {
    double previous_loss = INFINITY;
    for (int round = 0;; ++round) {
      Adapt(/*may_subsample=*/round < kSubsampledRounds);
      if (ShouldStop(round, previous_loss, max_iterations)) break;
      previous_loss = loss_;
      Descend(std::min(kIterationsPerRound, max_iterations - iterations_));
    }
    const std::vector<double>& center = coordinates_.center();
    const double bias = parameters_.back() -
                        std::inner_product(center.begin(), center.end(), parameters_.begin(), 0.0);
    parameters_.pop_back();
    return {std::move(parameters_), bias, std::move(margins_), Converged(), iterations_};
  }

 private:
  // Sets margins_, loss_ and gradient_.
  void Evaluate() {
    std::ranges::fill(gradient_, 0);
    double lost = 0;  // Kahan's sum: the line search lives on the last digits of the loss.
    loss_ = 0;
    for (size_t first = 0; first < points_.size(); first += kRun) {
      const double term = EvaluateRun(first, std::min(first + kRun, points_.size())) - lost;
      const double sum = loss_ + term;
      lost = (sum - loss_) - term;
      loss_ = sum;
    }
    for (size_t j = 0; j < width_; ++j) {
      loss_ += l2_ / 2 * parameters_[j] * parameters_[j];
      gradient_[j] += l2_ * parameters_[j];
    }
    coordinates_.FromGradient(gradient_);
  }

  // Returns the loss of a few points, which share one logarithm. In one loop, each point's three
  // steps would wait on each other.
  double EvaluateRun(size_t first, size_t end) {
    // The next run arrives meanwhile, a third of a point at a time.
    auto fetch_some = [&, next = points_.row(end)]() mutable {
      for (size_t j = 0; j < width_; j += 24, next += 8) hwy::Prefetch(next);
    };
    for (size_t i = first; i < end; ++i) {
      fetch_some();
      margins_[i] = points_.sign(i) * LogOdds(points_.row(i));
    }
    double residuals[kRun];
    double hinge = 0;
    double excess = 0;  // The product of the (1 + odds), less 1.
    for (size_t i = first; i < end; ++i) {
      fetch_some();
      const double margin = margins_[i];
      const double odds = std::exp(-std::abs(margin));  // Of the less likely class.
      hinge += (std::abs(margin) - margin) / 2;
      excess += odds + excess * odds;
      residuals[i - first] = -points_.sign(i) * (margin > 0 ? odds : 1) / (1 + odds);
    }
    for (size_t i = first; i < end; ++i) {
      fetch_some();
      AddCentred(residuals[i - first], points_.row(i), coordinates_.center(), gradient_.data());
      gradient_[width_] += residuals[i - first];
    }
    return hinge + std::log1p(excess);
  }

  double LogOdds(const double* x) const {
    const double* center = coordinates_.center().data();
    double sums[8] = {parameters_[width_]};  // Side by side, which the compiler turns into vectors.
    size_t j = 0;
    for (; j + 8 <= width_; j += 8) {
      for (size_t k = 0; k < 8; ++k) sums[k] += (x[j + k] - center[j + k]) * parameters_[j + k];
    }
    double sum = std::accumulate(sums, sums + 8, 0.0);
    for (; j < width_; ++j) sum += (x[j] - center[j]) * parameters_[j];
    return sum;
  }

  // Changes the coordinates, and not the model.
  void Adapt(bool may_subsample) {
    const std::vector<double> old_center = coordinates_.center();
    coordinates_.Adapt(margins_, may_subsample);
    for (size_t j = 0; j < width_; ++j) {
      parameters_[width_] += (coordinates_.center()[j] - old_center[j]) * parameters_[j];
    }
    Evaluate();
  }

  double Remaining() const {
    return std::inner_product(gradient_.begin(), gradient_.end(), gradient_.begin(), 0.0);
  }
  bool Converged() const { return Remaining() * coordinates_.slack() <= kConverged * loss_; }
  bool FitsPerfectly() const { return l2_ == 0 && loss_ < kPerfectLoss; }
  bool RoundIsDone() const { return Remaining() <= kFinished * loss_ || FitsPerfectly(); }

  bool ShouldStop(int round, double previous_loss, int max_iterations) const {
    if (FitsPerfectly() || iterations_ >= max_iterations) return true;
    if (RoundIsDone() && Converged()) return true;
    // A round that gained nothing, even in the coordinates of the whole table, has stalled.
    return round >= kSubsampledRounds && !(loss_ < previous_loss);
  }

  // One round. liblbfgs starts from 0, the model as it now is, with a trial step of length 1.
  void Descend(int iterations) {
    const int size = static_cast<int>(width_) + 1;
    std::vector<double> move(size + 7);  // A liblbfgs that is built for SSE rounds up to eights.
    start_ = parameters_;
    newton_length_ = std::sqrt(Remaining());
    lbfgs_parameter_t settings;
    lbfgs_parameter_init(&settings);
    settings.m = 20;
    settings.epsilon = 0;  // RoundIsDone decides.
    settings.max_iterations = iterations;
    const auto evaluate = [](void* self, const double* at, double* gradient, int, double) {
      auto& search = *static_cast<Search*>(self);
      search.MoveTo(at);
      std::ranges::transform(search.gradient_, gradient,
                             [&](double g) { return g * search.newton_length_; });
      return search.loss_;
    };
    const auto progress = [](void* self, const double*, const double*, double, double, double,
                             double, int, int, int) {
      auto& search = *static_cast<Search*>(self);
      ++search.iterations_;
      return static_cast<int>(search.RoundIsDone());
    };
    // Whatever its status, it leaves its best point, and Run judges that for itself.
    lbfgs(size, move.data(), nullptr, evaluate, progress, this, &settings);
    MoveTo(move.data());
  }

  void MoveTo(const double* at) {
    move_.assign(at, at + width_ + 1);
    coordinates_.ToParameters(move_);
    for (size_t j = 0; j <= width_; ++j) move_[j] = start_[j] + newton_length_ * move_[j];
    if (move_ == parameters_) return;
    parameters_.swap(move_);
    Evaluate();
  }

  const Points& points_;
  const size_t width_;
  const double l2_;
  Coordinates coordinates_;
  std::vector<double> parameters_;  // The weights, and last the log-odds at the center.
  std::vector<double> gradient_;    // In the coordinates.
  std::vector<double> margins_;
  double loss_ = 0;
  int iterations_ = 0;

  // Of the round.
  std::vector<double> start_;
  std::vector<double> move_;
  // liblbfgs's unit of length, so that its first trial is Newton's step.
  double newton_length_ = 1;
};

}  // namespace

Minimum Minimise(const Points& points, double l2, int max_iterations) {
  return Search(points, l2).Run(max_iterations);
}

}  // namespace kbt::internal
