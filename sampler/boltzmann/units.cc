#include "sampler/boltzmann/units.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "sampler/internal/base/status.h"

namespace kbt {

using internal::Refuse;

absl::StatusOr<EnergyUnit> EnergyUnitNamed(std::string_view name) {
  for (const EnergyUnit& unit : {kElectronvolt, kJoule, kKilojoulePerMole}) {
    if (name == unit.name) return unit;
  }
  return Refuse("the unit must be eV, J or kJ/mol");
}

absl::StatusOr<Levels> FromEnergies(std::span<const double> energies, EnergyUnit unit,
                                    double kelvin) {
  // Colder than this, gaps of about k_B T in joules would be subnormal as float32.
  if (!(kelvin >= 1e-12 && kelvin <= 1e32))
    return Refuse("kelvin must be from 1e-12 to 1e+32; got ", kelvin);
  double lowest = INFINITY;
  for (size_t i = 0; i < energies.size(); ++i) {
    if (!(energies[i] > -INFINITY)) return Refuse("energy ", i, " is ", energies[i]);
    lowest = std::min(lowest, energies[i]);
  }
  if (std::isinf(lowest)) return Refuse("no level has a finite energy");
  Levels levels = {std::vector<float>(energies.size()), unit.k_b * kelvin};
  for (size_t i = 0; i < energies.size(); ++i) {
    const double gap = energies[i] - lowest;
    if (std::isfinite(energies[i]) && gap > std::numeric_limits<float>::max())
      return Refuse("energy ", i, " is too far above the lowest for float32");
    levels.logits[i] = static_cast<float>(0 - gap);
  }
  return levels;
}

}  // namespace kbt
