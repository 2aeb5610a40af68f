// Brings a sampler up to date with what a GPU drew for it.

#include "sampler/cuda/sample.h"

#include "sampler/internal/base/status.h"
#include "sampler/internal/edit/sampler_state.h"
#include "sampler/internal/rules/row_checks.h"

namespace kbt::experimental::cuda {

Result BeforeAnyStep(const Sampler& sampler) {
  const internal::History& history = internal::StateOf(sampler).history;
  return {-1, Outcome::kNotRun, history.digest(), NAN,
          static_cast<int32_t>(history.tokens().size())};
}

absl::StatusOr<Token> Record(Sampler& sampler, const Result& result) {
  using internal::Refuse;
  if (result.outcome == Outcome::kNotRun) return Refuse("there is no launch to record");
  if (result.outcome == Outcome::kNoCandidate) return internal::NoCandidate();
  if (result.outcome == Outcome::kBadLogit)
    return absl::Status(kBadLogit, "bad_logit: a token is NaN or +inf");
  if (result.outcome == Outcome::kWrongShape)
    return Refuse("the plan was made for another number of rows or columns");
  if (result.outcome == Outcome::kStalePlan)
    return Refuse("the plan is stale: edits that read the history need a new one at each step");
  const uint64_t digest = internal::StateOf(sampler).history.digest();
  if (result.outcome != Outcome::kDrawn || result.digest != internal::Word(digest, result.token))
    return Refuse("the result does not follow from this sampler's history");
  KBT_RETURN_IF_ERROR(sampler.Push(result.token));
  return result.token;
}

}  // namespace kbt::experimental::cuda
