// The calls of Sampler that take a row for each of several tokens.

#include <optional>
#include <utility>
#include <vector>

#include "absl/cleanup/cleanup.h"
#include "sampler/internal/base/scratch.h"
#include "sampler/internal/base/status.h"
#include "sampler/internal/rules/row_checks.h"
#include "sampler/sampler.h"

namespace kbt {
namespace {

using internal::Refuse;

absl::StatusOr<std::span<const Token>> VerifyDraft(Sampler& sampler, LogitMatrix rows,
                                                   std::span<const Token> draft,
                                                   std::span<const Mask> masks, Draw draw) {
  if (rows.rows() != draft.size() + 1) {
    return Refuse("a draft of ", draft.size(), " tokens needs ", draft.size() + 1, " rows; got ",
                  rows.rows());
  }
  KBT_RETURN_IF_ERROR(internal::CheckSteps(rows.rows(), rows.rows(), masks.size()));

  // Tokens that were looked up in the sampler's own history would dangle when that grows.
  const internal::Scratch<std::vector<Token>> copy;
  copy->assign(draft.begin(), draft.end());
  copy->insert(copy->end(), draw.request.named.begin(), draw.request.named.end());
  draw.request.named = std::span(*copy).subspan(draft.size());
  draft = std::span(*copy).first(draft.size());

  absl::Cleanup restore = [&, start = sampler.checkpoint()] {
    sampler.Restore(start).IgnoreError();
  };
  for (size_t i = 0;; ++i) {
    if (!masks.empty()) draw.mask = masks[i];
    KBT_ASSIGN_OR_RETURN(const Token token,
                         internal::Within(sampler.Sample(rows[i], draw), "row ", i));
    if (i == draft.size() || token != draft[i] ||
        std::ranges::count(sampler.options().eos_token_ids, token) > 0) {
      std::move(restore).Cancel();
      return sampler.output().last(i + 1);
    }
    if (draw.logprobs) ++draw.logprobs;
  }
}

}  // namespace

absl::StatusOr<std::span<const Token>> Sampler::Verify(LogitMatrix rows,
                                                       std::span<const Token> draft,
                                                       std::span<const Mask> masks,
                                                       const CustomStage& stage) {
  return VerifyDraft(*this, rows, draft, masks, {.stage = internal::Borrow(stage)});
}

absl::StatusOr<std::span<const Token>> Sampler::Verify(
    LogitMatrix rows, std::span<const Token> draft, std::span<const Mask> masks,
    const LogprobRequest& request, std::span<Logprobs> logprobs, const CustomStage& stage) {
  if (logprobs.size() < rows.rows()) {
    return Refuse("there is room for the logprobs of ", logprobs.size(), " of ", rows.rows(),
                  " rows");
  }
  return VerifyDraft(
      *this, rows, draft, masks,
      {.stage = internal::Borrow(stage), .request = request, .logprobs = logprobs.data()});
}

absl::StatusOr<Scores> Sampler::Score(std::span<const Logits> rows, std::span<const Token> tokens,
                                      Scale scale, std::span<const Mask> masks,
                                      const CustomStage& stage) const {
  KBT_RETURN_IF_ERROR(internal::CheckSteps(rows.size(), tokens.size(), masks.size()));
  Sampler copy = *this;
  Scores scores;
  Draw draw = {.stage = internal::Borrow(stage)};
  for (size_t i = 0; i < rows.size(); ++i) {
    if (!masks.empty()) draw.mask = masks[i];
    KBT_RETURN_IF_ERROR(
        internal::Within(copy.Follow(rows[i], tokens[i], scale, scores, draw), "row ", i));
  }
  return scores;
}

}  // namespace kbt
