// One edit of one logit, as data, so that it can be applied here or sent to a GPU.

#ifndef KBT_SAMPLER_INTERNAL_RULES_CHANGE_H_
#define KBT_SAMPLER_INTERNAL_RULES_CHANGE_H_

#include <algorithm>

#include "sampler/internal/rules/rank.h"

namespace kbt::internal {

struct Change {
  Token id = 0;
  float repetition = 1;
  float minus = 0;
  float then_minus = 0;
  bool bans = false;

  constexpr float Of(float z) const {
    if (bans) return kDead;
    // One of the two terms is 0. A branch on the sign would be mispredicted half the time.
    z = std::max(z, 0.0f) / repetition + std::min(z, 0.0f) * repetition;
    return z == kDead ? z : z - minus - then_minus;
  }
};

}  // namespace kbt::internal

#endif  // KBT_SAMPLER_INTERNAL_RULES_CHANGE_H_
