// Energy flows from a hot row to a cold one until their total entropy peaks.

#include <cstdio>
#include <vector>

#include "sampler/boltzmann/ensemble.h"

int main() {
  const std::vector<float> hot = {3, 1, 0.2f};
  const std::vector<float> cold = {2, 1.5f, 0, -1};
  const double common = kbt::CommonTemperature(hot, 3, cold, 0.3).value();
  const double hot_energy = kbt::Measure(hot, 3).value().mean_energy;
  const double cold_energy = kbt::Measure(cold, 0.3).value().mean_energy;
  const double flow = hot_energy - kbt::Measure(hot, common).value().mean_energy;

  std::printf("energy moved   dS/dE hot   dS/dE cold   total entropy\n");
  for (int quarters = 0; quarters <= 5; ++quarters) {
    const double moved = flow * quarters / 4;
    const double t_hot = kbt::TemperatureForMeanEnergy(hot, hot_energy - moved).value();
    const double t_cold = kbt::TemperatureForMeanEnergy(cold, cold_energy + moved).value();
    const double entropy =
        kbt::Measure(hot, t_hot).value().entropy + kbt::Measure(cold, t_cold).value().entropy;
    std::printf("%12.3f %11.3f %12.3f %15.4f\n", moved, 1 / t_hot, 1 / t_cold, entropy);
  }
  std::printf("They settle at T = %.4f.\n", common);
}
