// One row, opened for measuring at many temperatures.

#ifndef KBT_SAMPLER_BOLTZMANN_SYSTEM_H_
#define KBT_SAMPLER_BOLTZMANN_SYSTEM_H_

#include <algorithm>

#include "absl/status/statusor.h"
#include "sampler/boltzmann/ensemble.h"
#include "sampler/internal/rank.h"
#include "sampler/internal/status.h"
#include "sampler/internal/workspace.h"

namespace kbt::internal {

// It borrows the thread's window, so one System is usable at a time.
class System {
 public:
  static absl::StatusOr<System> Open(Logits logits) {
    Workspace& space = Workspace::OfThisThread();
    KBT_RETURN_IF_ERROR(space.OpenPlain(logits));
    return System(space.window);
  }

  double ground_energy() const { return -window_->top().logit; }

  // Of the levels, which count energy from the ground state. Even the least gap between floats
  // freezes out at kColdest, so that stands for 0.
  Moments MomentsAt(double temperature) const {
    return window_->WeighAt(std::max(temperature, kColdest));
  }

  Thermodynamics At(double temperature) const {
    const Moments moments = MomentsAt(temperature);
    const double ground = ground_energy();
    return {
        .temperature = temperature,
        .log_z = (ground == 0 ? 0 : -ground / temperature) + moments.log_z,
        .free_energy = ground - temperature * moments.log_z,
        .mean_energy = ground - temperature * moments.mean,
        .entropy = moments.entropy(),
        .perplexity = std::exp(moments.entropy()),
        .heat_capacity = moments.variance,
    };
  }

  // From the ground state to the first level above it, and to the last; 0 if there is none.
  double LeastGap() const {
    return GapOf(window_->CountThrough(AfterAll(window_->top().logit)) + 1);
  }
  double GreatestGap() const { return GapOf(kMaxVocabSize); }

 private:
  explicit System(Window& window) : window_(&window) {}
  double GapOf(size_t rank) const {
    return -Level(window_->Nth(rank).logit, window_->top().logit, 1);
  }

  Window* window_;
};

}  // namespace kbt::internal

#endif  // KBT_SAMPLER_BOLTZMANN_SYSTEM_H_
