// Sampler::Score.

#include "sampler/internal/base/status.h"
#include "sampler/internal/draw/step.h"
#include "sampler/sampler.h"

namespace kbt {

absl::Status internal::ScoreStep(Sampler& sampler, Logits row, Mask mask, Token token, Scale scale,
                                 Scores& scores) {
  SamplerState& state = StateOf(sampler);
  Step step(state, row);
  KBT_RETURN_IF_ERROR(step.Narrow(mask));
  KBT_RETURN_IF_ERROR(CheckId(token, step.vocab_size(), "the text"));
  const Drawn draw = step.Choose();
  const Drawn given = draw.token == token ? draw : Drawn{token, step.LearnFrom(token)};
  KBT_RETURN_IF_ERROR(step.Score(token, scale, scores));
  scores.drawn.push_back(draw.token);
  state.peeked = given;
  return absl::OkStatus();
}

absl::StatusOr<Scores> Sampler::Score(std::span<const Logits> rows, std::span<const Token> tokens,
                                      Scale scale, std::span<const Mask> masks) const {
  KBT_RETURN_IF_ERROR(internal::CheckSteps(rows.size(), tokens.size(), masks.size()));
  Sampler copy = *this;
  Scores scores;
  for (size_t i = 0; i < rows.size(); ++i) {
    const Mask mask = masks.empty() ? std::nullopt : masks[i];
    KBT_RETURN_IF_ERROR(internal::Within(
        internal::ScoreStep(copy, rows[i], mask, tokens[i], scale, scores), "row ", i));
    KBT_RETURN_IF_ERROR(copy.Push(tokens[i]));
  }
  return scores;
}

}  // namespace kbt
