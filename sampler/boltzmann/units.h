// Energy levels in physical units, at a temperature in kelvin. Bazel target //sampler/boltzmann.

#ifndef KBT_SAMPLER_BOLTZMANN_UNITS_H_
#define KBT_SAMPLER_BOLTZMANN_UNITS_H_

#include <span>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"

namespace kbt {

// In joules a kelvin. The SI fixes this value, as it does the two constants below.
inline constexpr double kBoltzmann = 1.380649e-23;

struct EnergyUnit {
  std::string_view name;
  double k_b;  // Boltzmann's constant, in this unit a kelvin.
};
inline constexpr EnergyUnit kJoule = {"J", kBoltzmann};
inline constexpr EnergyUnit kElectronvolt = {"eV", kBoltzmann / 1.602176634e-19};
inline constexpr EnergyUnit kKilojoulePerMole = {"kJ/mol", 6.02214076e23 / 1000 * kBoltzmann};

absl::StatusOr<EnergyUnit> EnergyUnitNamed(std::string_view name);

// A row and a temperature for Softmax, Measure or a Sampler. Both are in the energies' unit.
struct Levels {
  std::vector<float> logits;  // Minus each energy, counted from the lowest.
  double temperature = 0;     // k_B T.
};

// The lowest energy is subtracted in double, so a large common part, such as a molecule's total
// energy, costs no precision. A level of infinite energy is never occupied.
absl::StatusOr<Levels> FromEnergies(std::span<const double> energies, EnergyUnit unit,
                                    double kelvin);

}  // namespace kbt

#endif  // KBT_SAMPLER_BOLTZMANN_UNITS_H_
