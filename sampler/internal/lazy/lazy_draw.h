// Draws the whole row's token while opening few tokens of a BoundedRow.
//
// The noise is fixed before the row is known, so a bound on a logit is a bound on that token's
// score, and a token whose bound loses need never be opened. The cuts are deferred: the winner is
// found without top-k and top-p, and then only enough is opened to tell whether they keep it. If
// they drop it, the draw is repeated among the ranks before it, with the same noise.

#ifndef KBT_SAMPLER_INTERNAL_LAZY_LAZY_DRAW_H_
#define KBT_SAMPLER_INTERNAL_LAZY_LAZY_DRAW_H_

#include <optional>
#include <vector>

#include "sampler/draw.h"
#include "sampler/internal/lazy/bounded_row.h"
#include "sampler/internal/state/sampler_state.h"
#include "sampler/logits.h"

namespace kbt::internal {

// Requires has_only_prefix_cuts. Gives nothing if the row may be an error, or a finite mask or a
// yielding rule may matter, so that the caller computes the whole row for the usual step. The
// source may itself draw, from another sampler.
std::optional<Token> DrawLazily(const SamplerState& state, Logits bounds, Mask mask,
                                LogitSource source);

// Tokens whose mask gives the step the results that both of the draw's masks would. If there are
// LeadingCuts, few tokens are tested.
void FindAllowed(const SamplerState& state, Logits logits, const Draw& draw,
                 std::vector<Token>& ids);

}  // namespace kbt::internal

#endif  // KBT_SAMPLER_INTERNAL_LAZY_LAZY_DRAW_H_
