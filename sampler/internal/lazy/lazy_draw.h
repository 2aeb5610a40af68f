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

#include "sampler/internal/lazy/bounded_row.h"
#include "sampler/internal/state/sampler_state.h"
#include "sampler/logits.h"

namespace kbt::internal {

// Requires has_only_prefix_cuts. Gives nothing if the row may be an error, or a finite mask or a
// yielding rule may matter, so that the caller computes the whole row for the usual step. The
// source may itself draw, from another sampler.
std::optional<Token> DrawLazily(const SamplerState& state, Logits bounds, Mask mask,
                                LogitSource source);

// For any stages, if the first to cut is top-k or min-p: some allowed tokens, among which are all
// that it keeps. Later stages see only those, so a mask of these changes no result. Empty if
// another stage leads, and where DrawLazily gives nothing.
std::vector<Token> AllowedLeaders(const SamplerState& state, Logits logits, Mask mask,
                                  const LazyMask& allows);

}  // namespace kbt::internal

#endif  // KBT_SAMPLER_INTERNAL_LAZY_LAZY_DRAW_H_
