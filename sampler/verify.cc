// Sampler::Verify.

#include <optional>
#include <vector>

#include "sampler/internal/base/scratch.h"
#include "sampler/internal/base/status.h"
#include "sampler/internal/state/sampler_state.h"
#include "sampler/sampler.h"

namespace kbt {
namespace {

using internal::Refuse;

absl::StatusOr<std::span<const Token>> Follow(Sampler& sampler, LogitMatrix rows,
                                              std::span<const Token> draft,
                                              std::span<const Mask> masks, LogprobRequest request,
                                              Logprobs* logprobs) {
  if (rows.rows() != draft.size() + 1) {
    return Refuse("a draft of ", draft.size(), " tokens needs ", draft.size() + 1, " rows; got ",
                  rows.rows());
  }
  if (!masks.empty() && masks.size() != rows.rows()) {
    return Refuse("there are ", masks.size(), " masks for ", rows.rows(), " rows");
  }

  // Tokens that were looked up in the sampler's own history would dangle when that grows.
  const internal::Scratch<std::vector<Token>> copy;
  copy->assign(draft.begin(), draft.end());
  copy->insert(copy->end(), request.named.begin(), request.named.end());
  request.named = std::span(*copy).subspan(draft.size());
  draft = std::span(*copy).first(draft.size());

  internal::SamplerState& state = internal::StateOf(sampler);
  const std::optional<internal::Drawn> peeked = state.peeked;
  for (size_t i = 0;; ++i) {
    const Mask mask = masks.empty() ? std::nullopt : masks[i];
    const absl::StatusOr<Token> token = logprobs
                                            ? sampler.Sample(rows[i], mask, request, logprobs[i])
                                            : sampler.Sample(rows[i], mask);
    if (!token.ok()) {
      KBT_RETURN_IF_ERROR(sampler.Rewind(i));
      state.peeked = peeked;
      return internal::Within(token.status(), "row ", i);
    }
    if (i == draft.size() || *token != draft[i]) return sampler.output().last(i + 1);
  }
}

}  // namespace

absl::StatusOr<std::span<const Token>> Sampler::Verify(LogitMatrix rows,
                                                       std::span<const Token> draft,
                                                       std::span<const Mask> masks) {
  return Follow(*this, rows, draft, masks, {}, nullptr);
}

absl::StatusOr<std::span<const Token>> Sampler::Verify(LogitMatrix rows,
                                                       std::span<const Token> draft,
                                                       std::span<const Mask> masks,
                                                       const LogprobRequest& request,
                                                       std::span<Logprobs> logprobs) {
  if (logprobs.size() < rows.rows()) {
    return Refuse("there is room for the logprobs of ", logprobs.size(), " of ", rows.rows(),
                  " rows");
  }
  return Follow(*this, rows, draft, masks, request, logprobs.data());
}

}  // namespace kbt
