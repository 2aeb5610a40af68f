// A row of logits as a canonical ensemble. A token's energy is minus its logit, the temperature
// stands for k_B T, and the Boltzmann distribution is Softmax (sampler/softmax.h). Dead tokens have
// infinite energy and drop out. docs/boltzmann.md teaches it. Bazel target //sampler/boltzmann.
//
// A search for a temperature leaves out each logit that is 5,000 or more under the best, as a mask,
// unless that would leave one level.
// Temperatures have the range of Options::temperature. A bad row fails as in Sampler::Sample.

#ifndef KBT_SAMPLER_BOLTZMANN_ENSEMBLE_H_
#define KBT_SAMPLER_BOLTZMANN_ENSEMBLE_H_

#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "sampler/errors.h"
#include "sampler/logits.h"

namespace kbt {

// At T = 0 these are the limits from above, where tied maxima share the probability, and log_z is
// infinite unless the top logit is 0.
struct Thermodynamics {
  double temperature = 0;
  double log_z = 0;          // ln of the sum of exp(-E / T).
  double free_energy = 0;    // F = -T ln Z: minus a soft maximum of the logits.
  double mean_energy = 0;    // U: minus the expected logit.
  double entropy = 0;        // S = (U - F) / T, in nats.
  double perplexity = 0;     // e^S: the effective number of choices.
  double heat_capacity = 0;  // C = dU/dT = d ln(perplexity) / d ln T.
};

// One pass of exponentials over the row, in double. log_z is within 1e-10, the
// entropy within 1e-9 and the heat capacity within 1e-7.
absl::StatusOr<Thermodynamics> Measure(Logits logits, double temperature = 1);

absl::StatusOr<std::vector<Thermodynamics>> Sweep(Logits logits,
                                                  std::span<const double> temperatures);

// The highest peak of the heat capacity, where a few good tokens lose to the sheer number of bad
// ones. Its temperature is good to about 7 digits. kNoSolution if all live logits are equal.
absl::StatusOr<Thermodynamics> MeltingPoint(Logits logits);

// The one temperature at which the mean over the rows meets the target. Both quantities rise with
// T, so there is one unless the target is at or beyond a limit: that is kNoSolution, and the
// message gives the range.
absl::StatusOr<double> TemperatureForEntropy(std::span<const Logits> rows, double entropy);
absl::StatusOr<double> TemperatureForMeanEnergy(std::span<const Logits> rows, double mean_energy);

inline absl::StatusOr<double> TemperatureForEntropy(Logits row, double entropy) {
  return TemperatureForEntropy(std::span(&row, 1), entropy);
}
inline absl::StatusOr<double> TemperatureForMeanEnergy(Logits row, double mean_energy) {
  return TemperatureForMeanEnergy(std::span(&row, 1), mean_energy);
}

// Where two systems settle when they can trade energy and keep its sum.
absl::StatusOr<double> CommonTemperature(Logits a, double temperature_a, Logits b,
                                         double temperature_b);

}  // namespace kbt

#endif  // KBT_SAMPLER_BOLTZMANN_ENSEMBLE_H_
