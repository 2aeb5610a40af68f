// The Boltzmann distribution from counting alone, with no exponential assumed.
//
// The row shares a fixed number of energy quanta with a bath of oscillators, and every way to share
// them is equally likely. A token is then as likely as the number of ways in which the bath can
// hold the quanta that the token leaves: C(left + oscillators - 1, left). As the bath grows, that
// tends to softmax(logits / T).

#ifndef KBT_SAMPLER_BOLTZMANN_HEAT_BATH_H_
#define KBT_SAMPLER_BOLTZMANN_HEAT_BATH_H_

#include <cstdint>
#include <vector>

#include "absl/status/statusor.h"
#include "sampler/logits.h"

namespace kbt {

struct HeatBath {
  int64_t oscillators = 1000;  // From 1 to 2^24.
  double temperature = 1;      // Sets the number of quanta: oscillators / (e^(quantum / T) - 1).
  double quantum = 0.01;       // Each token's gap to the top is rounded to a multiple of this.
};

struct StateCounts {
  int64_t quanta = 0;              // In the row and the bath together.
  std::vector<double> log_states;  // For each entry of the row; -inf if it takes too many quanta.
  std::vector<double> probabilities;  // Each count over their sum.
};

// Refuses a quantum so small that a token takes more than 2^24 of them.
absl::StatusOr<StateCounts> CountStates(Logits logits, const HeatBath& bath);

}  // namespace kbt

#endif  // KBT_SAMPLER_BOLTZMANN_HEAT_BATH_H_
