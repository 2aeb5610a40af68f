// One row, opened for measuring at many temperatures.

#ifndef KBT_SAMPLER_BOLTZMANN_INTERNAL_SYSTEM_H_
#define KBT_SAMPLER_BOLTZMANN_INTERNAL_SYSTEM_H_

#include <algorithm>
#include <utility>

#include "absl/status/statusor.h"
#include "sampler/boltzmann/ensemble.h"
#include "sampler/internal/base/status.h"
#include "sampler/internal/draw/plain_row.h"
#include "sampler/internal/rules/rank.h"

namespace kbt::internal {

class System {
 public:
  static absl::StatusOr<System> Open(Logits logits) {
    KBT_ASSIGN_OR_RETURN(PlainRow row, PlainRow::Open(logits));
    return System(std::move(row));
  }

  double ground_energy() const { return -row_.top().logit; }

  // Of the levels, which count energy from the ground state. Even the least gap between floats
  // freezes out at kColdest, so that stands for 0.
  Moments MomentsAt(double temperature, double error = 0) const {
    return row_.WeighAt(std::max(temperature, kColdest), error);
  }

  Thermodynamics At(double temperature) const {
    const Moments moments = MomentsAt(temperature, kEntropyError);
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

  // From the ground state to the first level above it; 0 if there is none.
  double LeastGap() const {
    const Entry next = row_.Nth(row_.CountThrough(AfterAll(row_.top().logit)) + 1);
    return -Level(next.logit, row_.top().logit, 1);
  }

 private:
  explicit System(PlainRow row) : row_(std::move(row)) {}

  PlainRow row_;
};

}  // namespace kbt::internal

#endif  // KBT_SAMPLER_BOLTZMANN_INTERNAL_SYSTEM_H_
