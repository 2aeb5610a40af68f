// A proof that a step cannot draw a token, whatever small errors its logits have.

#ifndef KBT_SAMPLER_PROVENANCE_INTERNAL_RULED_OUT_H_
#define KBT_SAMPLER_PROVENANCE_INTERNAL_RULED_OUT_H_

#include "sampler/sampler.h"

namespace kbt::internal {

// For a token other than the one `drawn` from these logits. True only if it is not drawn from any
// that are each within half the margin of them, whatever mirostat and adaptive-p have learnt.
bool IsRuledOut(const Sampler& sampler, Logits logits, Mask mask, Token token, Token drawn,
                double margin);

}  // namespace kbt::internal

#endif  // KBT_SAMPLER_PROVENANCE_INTERNAL_RULED_OUT_H_
