// A proof that a step cannot draw a token, whatever small errors its logits have.

#ifndef KBT_SAMPLER_PROVENANCE_INTERNAL_RULED_OUT_H_
#define KBT_SAMPLER_PROVENANCE_INTERNAL_RULED_OUT_H_

#include "sampler/internal/state/sampler_state.h"
#include "sampler/logits.h"

namespace kbt::internal {

// For a token that the step does not draw from these logits. True only if it also does not from any
// that are each within half the margin of them, whatever mirostat and adaptive-p have learnt.
bool IsRuledOut(const SamplerState& state, Logits logits, Mask mask, Token token, double margin);

}  // namespace kbt::internal

#endif  // KBT_SAMPLER_PROVENANCE_INTERNAL_RULED_OUT_H_
