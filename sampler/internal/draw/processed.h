// A step in two calls, between which the host runs logits processors of its own.
//
// Least lengths and n-gram bans yield if no token is left, and that is known only once the host's
// masks have acted. So the first call *holds back* their tokens, by lowering the logits until they
// weigh nothing. The second bans them or, if nothing else is left, raises them again.

#ifndef KBT_SAMPLER_INTERNAL_DRAW_PROCESSED_H_
#define KBT_SAMPLER_INTERNAL_DRAW_PROCESSED_H_

#include <span>

#include "absl/status/status.h"
#include "sampler/internal/draw/workspace.h"
#include "sampler/internal/state/sampler_state.h"

namespace kbt::internal {

absl::Status Process(const SamplerState& state, Logits logits, std::span<float> processed);

// As SamplerState::Edit, into space.row. A processor may lift a request's ban, but not the host's.
absl::Status LoadProcessed(const SamplerState& state, Logits logits, Logits processed, Mask mask,
                           Workspace& space);

}  // namespace kbt::internal

#endif  // KBT_SAMPLER_INTERNAL_DRAW_PROCESSED_H_
