// The rule for masks that are numbers, such as -1e4, -1e9 or the lowest float. It applies after the
// bans and biases, and before the penalties.

#ifndef KBT_SAMPLER_INTERNAL_RULES_FINITE_MASKS_H_
#define KBT_SAMPLER_INTERNAL_RULES_FINITE_MASKS_H_

#include <algorithm>
#include <cmath>
#include <cstdint>

#include "sampler/internal/rules/change.h"
#include "sampler/internal/rules/rank.h"

namespace kbt::internal {

inline constexpr double kMaskGap = 5000;

// A logit is a *finite mask*, and is dead, if it lies kMaskGap or more under the best allowed one
// and has no weight at the temperature. This is the highest such logit, or kDead. It never falls as
// `best` rises.
inline float FloorOfFiniteMasks(float best, double temperature) {
  const double floor = best - std::max(kMaskGap, JustOver(-kLowestLevel * temperature));
  if (floor < kLowestLogit) return kDead;
  const auto nearest = static_cast<float>(floor);
  return nearest > floor || nearest == best ? std::nextafter(nearest, kDead) : nearest;
}

// The best allowed logit may itself be a mask if it is at most this: -1e4 in bfloat16, times T.
constexpr double HighestLoneMask(double temperature) {
  return -9984 * (temperature > 1 ? temperature : 1);
}

// The finite logits of the model's whole row, before any mask or edit.
struct Spread {
  float top = kDead;
  float bottom = INFINITY;
  uint32_t count = 0;

  static constexpr Spread Of(float z) {
    return z > kDead && z < INFINITY ? Spread{z, z, 1} : Spread();
  }
  constexpr Spread With(Spread other) const {
    return {std::max(top, other.top), std::min(bottom, other.bottom), count + other.count};
  }

  // For a best allowed logit that is at most HighestLoneMask: whether it is a mask, so that no
  // token is left. Otherwise the row is merely shifted.
  constexpr bool Masks(float best) const {
    return double{top} - best >= kMaskGap || (top == bottom && count > 1);
  }
};

}  // namespace kbt::internal

#endif  // KBT_SAMPLER_INTERNAL_RULES_FINITE_MASKS_H_
