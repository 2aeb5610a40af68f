// The calls of Sampler that take one row through a step.

#include <optional>
#include <vector>

#include "sampler/internal/base/scratch.h"
#include "sampler/internal/base/status.h"
#include "sampler/internal/draw/processed.h"
#include "sampler/internal/draw/step.h"
#include "sampler/internal/lazy/lazy_draw.h"
#include "sampler/sampler.h"

namespace kbt {
namespace {

using internal::Drawn;
using internal::SamplerState;
using internal::StateOf;
using internal::Step;

absl::Status CheckForLazyMask(const SamplerState& state, Logits logits, Mask mask) {
  KBT_RETURN_IF_ERROR(internal::CheckRow(logits));
  return internal::CheckMask(mask, logits, state.options.vocab_size);
}

// Stands in for a lazy mask.
struct Allowed {
  Mask Pack() { return words = PackMask(ids, std::move(words)); }

  std::vector<Token> ids;
  std::vector<uint32_t> words;
};

// Runs the stages under both of the draw's masks, and returns what `then` makes of the step.
template <class Then>
auto Narrowed(const SamplerState& state, Logits logits, const Draw& draw, Step::Goal goal,
              Then then) -> std::invoke_result_t<Then, Step&> {
  std::optional<internal::Scratch<Allowed>> allowed;
  if (draw.allows) {
    KBT_RETURN_IF_ERROR(CheckForLazyMask(state, logits, draw.mask));
    FindAllowed(state, logits, draw, allowed.emplace()->ids);
  }
  Step step(state, logits, allowed ? (*allowed)->Pack() : draw.mask, draw, goal);
  KBT_RETURN_IF_ERROR(step.Narrow());
  return then(step);
}

absl::StatusOr<Drawn> Choose(const SamplerState& state, Logits logits, const Draw& draw) {
  const bool needs_only_the_token = !draw.stage && !draw.processed && !draw.kept &&
                                    (!draw.logprobs || draw.request.scale == Scale::kRaw);
  if (draw.allows && needs_only_the_token && state.has_only_prefix_cuts) {
    KBT_RETURN_IF_ERROR(CheckForLazyMask(state, logits, draw.mask));
    if (const auto token = DrawLazily(state, logits, draw.mask, {.allows = &draw.allows})) {
      if (!draw.logprobs) return Drawn{*token, state.feedback};
      // No mask changes raw logprobs, so one that allows only this token serves.
      const internal::Scratch<Allowed> allowed;
      allowed->ids.assign(1, *token);
      return Choose(state, logits,
                    {.mask = allowed->Pack(), .request = draw.request, .logprobs = draw.logprobs});
    }
  }
  return Narrowed(state, logits, draw, Step::Goal::kReport,
                  [](Step& step) -> absl::StatusOr<Drawn> {
                    const Drawn drawn = step.Choose();
                    KBT_RETURN_IF_ERROR(step.Report(drawn.token));
                    return drawn;
                  });
}

}  // namespace

absl::StatusOr<Token> Sampler::Take(Logits logits, const Draw& draw, bool records) {
  KBT_ASSIGN_OR_RETURN(const Drawn drawn, Choose(StateOf(*this), logits, draw));
  StateOf(*this).peeked = drawn;
  if (records) KBT_RETURN_IF_ERROR(Push(drawn.token));
  return drawn.token;
}

absl::Status Sampler::Follow(Logits logits, Token token, Scale scale, Scores& scores,
                             const Draw& draw) {
  if (draw.logprobs || draw.kept) return internal::Refuse("Follow fills only its scores");
  // This tells a lazy mask which tokens the scale needs.
  Logprobs unfilled;
  const Draw on_scale = {draw.mask,
                         internal::Borrow(draw.allows),
                         internal::Borrow(draw.stage),
                         draw.processed,
                         {.scale = scale},
                         &unfilled};
  SamplerState& state = StateOf(*this);
  KBT_RETURN_IF_ERROR(Narrowed(state, logits, on_scale, Step::Goal::kScore, [&](Step& step) {
    KBT_RETURN_IF_ERROR(internal::CheckId(token, step.vocab_size(), "the text"));
    const Drawn drawn = step.Choose();
    const Drawn given = drawn.token == token ? drawn : Drawn{token, step.LearnFrom(token)};
    KBT_RETURN_IF_ERROR(step.Score(token, scale, scores));
    scores.drawn.push_back(drawn.token);
    state.peeked = given;
    return absl::OkStatus();
  }));
  return Push(token);
}

absl::StatusOr<Distribution> Sampler::Kept(Logits logits, const Draw& draw) const {
  return Narrowed(StateOf(*this), logits, draw, Step::Goal::kList,
                  [](Step& step) -> absl::StatusOr<Distribution> { return step.Kept(); });
}

absl::StatusOr<Explanation> Sampler::Explain(Logits logits, Mask mask,
                                             std::optional<Logits> processed) const {
  return Step(StateOf(*this), logits, mask, {.processed = processed}, Step::Goal::kList).Explain();
}

absl::Status Sampler::Process(Logits logits, std::span<float> processed) const {
  return internal::Process(StateOf(*this), logits, processed);
}

}  // namespace kbt
