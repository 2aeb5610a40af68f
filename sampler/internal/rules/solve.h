// Finding the temperature at which a rising quantity meets its target.

#ifndef KBT_SAMPLER_INTERNAL_RULES_SOLVE_H_
#define KBT_SAMPLER_INTERNAL_RULES_SOLVE_H_

#include <algorithm>
#include <cmath>
#include <cstddef>

#include "sampler/internal/rules/rank.h"

namespace kbt::internal {

struct Residual {
  double value;  // The quantity less its target.
  double slope;  // Its derivative by ln T.
};

// Newton's method on ln T, inside a bracket that starts as all valid temperatures. Entropy and
// energy have long plateaus, where it strides outward or bisects instead.
template <class ResidualAt>
double SolveForTemperature(ResidualAt residual_at) {
  double low = std::log(kColdest);
  double high = std::log(kHottest);
  double at = 0;
  double last_miss = INFINITY;
  for (;;) {
    const Residual residual = residual_at(std::exp(at));
    if (residual.value == 0) break;
    (residual.value < 0 ? low : high) = at;
    const double stride = std::max(1.0, std::abs(at));
    const double newton =
        std::clamp(-residual.value / std::max(residual.slope, 1e-300), -stride, stride);
    const bool gaining = std::abs(residual.value) < 0.9 * last_miss;
    last_miss = std::abs(residual.value);
    const double resolution = 1e-13 * stride;
    if (std::abs(newton) < resolution || high - low < resolution) break;
    const double next = at + (gaining ? newton : std::copysign(stride, newton));
    at = next > low && next < high ? next : (low + high) / 2;
  }
  return std::clamp(std::exp(at), kColdest, kHottest);
}

// For Options::target_entropy. Entropy lies between the logs of these two counts, and a target
// beyond either gets the nearest temperature there is.
template <class MomentsAt>
double TemperatureOfEntropy(double target, size_t tied_at_top, size_t count, MomentsAt moments_at) {
  if (target <= JustOver(std::log(static_cast<double>(tied_at_top)))) return kColdest;
  if (target >= JustUnder(std::log(static_cast<double>(count)))) return kHottest;
  return SolveForTemperature([&](double temperature) {
    const Moments moments = moments_at(temperature);
    return Residual{moments.entropy() - target, moments.variance};
  });
}

}  // namespace kbt::internal

#endif  // KBT_SAMPLER_INTERNAL_RULES_SOLVE_H_
