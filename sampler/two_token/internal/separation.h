#ifndef KBT_SAMPLER_TWO_TOKEN_INTERNAL_SEPARATION_H_
#define KBT_SAMPLER_TWO_TOKEN_INTERNAL_SEPARATION_H_

#include "sampler/two_token/internal/likelihood.h"

namespace kbt::internal {

// Whether some plane has no point on its wrong side and at least one on its right side, so that
// the unpenalised loss has no minimum. `minimum` is where that loss was taken as far as it goes.
bool IsSeparated(const Points& points, const Minimum& minimum, int max_iterations);

}  // namespace kbt::internal

#endif  // KBT_SAMPLER_TWO_TOKEN_INTERNAL_SEPARATION_H_
