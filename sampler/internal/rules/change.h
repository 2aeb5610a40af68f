// One edit of one logit, as data, so that it can be applied to a bound and again to the logit.

#ifndef KBT_SAMPLER_INTERNAL_RULES_CHANGE_H_
#define KBT_SAMPLER_INTERNAL_RULES_CHANGE_H_

#include <algorithm>
#include <bit>
#include <cstdint>
#include <limits>

#include "sampler/internal/rules/rank.h"

namespace kbt::internal {

inline constexpr float kHighestLogit = std::numeric_limits<float>::max();
inline constexpr float kLowestLogit = -kHighestLogit;

struct Change {
  Token id = 0;
  float repetition = 1;
  float minus = 0;
  float then_minus = 0;
  bool bans = false;
  bool is_bias = false;

  // One of the two terms is 0. A branch on the sign would be mispredicted half the time.
  constexpr float Scaled(float z) const {
    return std::max(z, 0.0f) / repetition + std::min(z, 0.0f) * repetition;
  }

  // Of(z), if this is finite and no ban: what overflows stays infinite or NaN, so a finite result
  // had nothing to saturate.
  constexpr float Unsaturated(float z) const { return Scaled(z) - minus - then_minus; }

  // Only a ban kills, so each operation saturates. A bias alone may still reach +inf, an error.
  constexpr float Of(float z) const {
    if (bans) return kDead;
    const float plain = Unsaturated(z);
    if (IsFinite(plain)) [[likely]]
      return plain;
    return IsFinite(z) ? Saturated(Saturated(Saturated(Scaled(z)) - minus) - then_minus) : z;
  }

  static constexpr bool IsFinite(float z) {
    return (std::bit_cast<uint32_t>(z) & 0x7FFFFFFF) <= std::bit_cast<uint32_t>(kHighestLogit);
  }

  constexpr float Saturated(float z) const {
    return z < kLowestLogit ? kLowestLogit : z > kHighestLogit && !is_bias ? kHighestLogit : z;
  }
};

}  // namespace kbt::internal

#endif  // KBT_SAMPLER_INTERNAL_RULES_CHANGE_H_
