// A top-p cut that has not been made, and how to tell cheaply whether it would keep a token.

#ifndef KBT_SAMPLER_INTERNAL_DRAW_NUCLEUS_H_
#define KBT_SAMPLER_INTERNAL_DRAW_NUCLEUS_H_

#include <cstdint>

#include "sampler/internal/kernels/kernels.h"
#include "sampler/internal/rules/rank.h"

namespace kbt::internal {

enum class Membership : uint8_t { kInside, kOutside, kTooClose };

struct Nucleus {
  // The range and temperature that the stage saw.
  Range range;
  double temperature;
  double mass;
  Entry sure_through;  // Kept whatever their mass: the top, or min_keep tokens.

  // A token is inside if the weight before it is under mass * Z. Bounds on Z mostly decide that
  // long before the whole row is weighed.
  Membership Judge(const Kernels& kernels, const RowView& row, Entry token) const;
};

}  // namespace kbt::internal

#endif  // KBT_SAMPLER_INTERNAL_DRAW_NUCLEUS_H_
