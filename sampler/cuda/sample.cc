#include "sampler/cuda/sample.h"

#include "sampler/cuda/kernels/job.h"
#include "sampler/internal/row.h"
#include "sampler/internal/sequence.h"
#include "sampler/internal/status.h"

namespace kbt::experimental::cuda {
namespace {

using internal::Refuse;

absl::Status CheckPointer(const void* pointer, size_t alignment, std::string_view name) {
  if (pointer == nullptr) return Refuse(name, " is a null pointer");
  if (reinterpret_cast<uintptr_t>(pointer) % alignment == 0) return absl::OkStatus();
  return Refuse(name, " must be aligned to ", alignment, " bytes");
}

}  // namespace

size_t WorkspaceBytes(size_t rows, size_t columns) {
  return rows * internal::gpu::BlocksOf(columns) * sizeof(internal::gpu::Summary);
}

absl::Status Launch(const Call& call) {
  const size_t rows = call.logits.rows();
  if (rows == 0) return absl::OkStatus();
  const Logits first = call.logits[0];
  KBT_RETURN_IF_ERROR(internal::CheckRow(first));
  KBT_RETURN_IF_ERROR(internal::CheckLength(first.size(), 0));
  if (rows > INT32_MAX) return Refuse("there are ", rows, " rows; the limit is ", INT32_MAX);
  KBT_RETURN_IF_ERROR(
      CheckPointer(first.data(), first.dtype() == DType::kFloat32 ? 4 : 2, "logits"));
  KBT_RETURN_IF_ERROR(CheckPointer(call.plan, 8, "plan"));
  KBT_RETURN_IF_ERROR(CheckPointer(call.results, 8, "results"));
  KBT_RETURN_IF_ERROR(CheckPointer(call.workspace, 8, "workspace"));
  if (call.masks) KBT_RETURN_IF_ERROR(CheckPointer(call.masks, 4, "masks"));
  if (call.previous) KBT_RETURN_IF_ERROR(CheckPointer(call.previous, 8, "previous"));
  if (const size_t needed = WorkspaceBytes(rows, first.size()); call.workspace_bytes < needed) {
    return Refuse("the workspace has ", call.workspace_bytes, " bytes, and needs ", needed);
  }
  const auto* logits = static_cast<const char*>(first.data());
  const internal::gpu::Job job = {
      .logits = logits,
      .row_bytes = rows > 1 ? static_cast<const char*>(call.logits[1].data()) - logits : 0,
      .type = first.dtype(),
      .shape = {static_cast<int32_t>(rows), static_cast<int32_t>(first.size())},
      .masks = call.masks,
      .mask_words = call.mask_words,
      .summaries = static_cast<internal::gpu::Summary*>(call.workspace),
      .plan = static_cast<const char*>(call.plan),
      .previous = call.previous,
      .results = call.results,
  };
  const char* error = internal::gpu::Enqueue(job, call.stream);
  return error ? absl::InternalError(absl::StrCat("CUDA: ", error)) : absl::OkStatus();
}

Result BeforeAnyStep(const Sampler& sampler) {
  const internal::History& history = internal::Sequence::Of(sampler).history;
  return {-1, Outcome::kNotRun, history.digest(), NAN,
          static_cast<int32_t>(history.tokens().size())};
}

absl::StatusOr<Token> Record(Sampler& sampler, const Result& result) {
  if (result.outcome == Outcome::kNotRun) return Refuse("there is no launch to record");
  if (result.outcome == Outcome::kNoCandidate) return internal::NoCandidate();
  if (result.outcome == Outcome::kBadLogit)
    return absl::Status(kBadLogit, "bad_logit: a token is NaN or +inf");
  if (result.outcome == Outcome::kWrongShape)
    return Refuse("the plan was made for another number of rows or columns");
  if (result.outcome == Outcome::kStalePlan)
    return Refuse("the plan is stale: edits that read the history need a new one at each step");
  const uint64_t digest = internal::Sequence::Of(sampler).history.digest();
  if (result.outcome != Outcome::kDrawn || result.digest != internal::Word(digest, result.token))
    return Refuse("the result does not follow from this sampler's history");
  KBT_RETURN_IF_ERROR(sampler.Push(result.token));
  return result.token;
}

}  // namespace kbt::experimental::cuda
