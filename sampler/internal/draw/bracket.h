// A draw under a dynamic temperature or a target entropy, without finding the temperature exactly.

#ifndef KBT_SAMPLER_INTERNAL_DRAW_BRACKET_H_
#define KBT_SAMPLER_INTERNAL_DRAW_BRACKET_H_

#include <optional>
#include <span>

#include "sampler/internal/draw/stages.h"
#include "sampler/internal/edit/row.h"

namespace kbt::internal {

// The token that the stages would give, if estimates can tell. The first stage must choose a
// temperature, and the others be top-k, top-p or min-p. It leaves the candidates open on the row.
std::optional<Token> DrawWithinBracket(const Row& row, std::span<const Stage> stages,
                                       const StageInputs& inputs, Candidates& candidates);

}  // namespace kbt::internal

#endif  // KBT_SAMPLER_INTERNAL_DRAW_BRACKET_H_
