// Checks a call's arguments, and puts its kernels on the stream.

#include "sampler/cuda/internal/kernels/job.h"
#include "sampler/cuda/sample.h"
#include "sampler/cuda/slots.h"
#include "sampler/internal/base/status.h"
#include "sampler/internal/rules/row_checks.h"

namespace kbt::experimental::cuda {
namespace {

using internal::Refuse;
using internal::gpu::Job;

absl::Status CheckPointer(const void* pointer, size_t alignment, std::string_view name) {
  if (pointer == nullptr) return Refuse(name, " is a null pointer");
  if (reinterpret_cast<uintptr_t>(pointer) % alignment == 0) return absl::OkStatus();
  return Refuse(name, " must be aligned to ", alignment, " bytes");
}

template <class T>
absl::Status CheckArray(const T* array, std::string_view name) {
  return CheckPointer(array, alignof(T), name);
}

absl::Status CheckRows(size_t rows) {
  if (rows <= INT32_MAX) return absl::OkStatus();
  return Refuse("there are ", rows, " rows; the limit is ", INT32_MAX);
}

// The part of a job that a Call and a Step share.
absl::StatusOr<Job> JobFor(LogitMatrix matrix, void* workspace, size_t workspace_bytes) {
  const size_t rows = matrix.rows();
  const Logits first = matrix[0];
  KBT_RETURN_IF_ERROR(internal::CheckRow(first));
  KBT_RETURN_IF_ERROR(internal::CheckLength(first.size(), 0));
  KBT_RETURN_IF_ERROR(CheckRows(rows));
  KBT_RETURN_IF_ERROR(
      CheckPointer(first.data(), first.dtype() == DType::kFloat32 ? 4 : 2, "logits"));
  KBT_RETURN_IF_ERROR(CheckPointer(workspace, 8, "workspace"));
  if (const size_t needed = WorkspaceBytes(rows, first.size()); workspace_bytes < needed) {
    return Refuse("the workspace has ", workspace_bytes, " bytes, and needs ", needed);
  }
  const auto* logits = static_cast<const char*>(first.data());
  return Job{.logits = logits,
             .row_bytes = rows > 1 ? static_cast<const char*>(matrix[1].data()) - logits : 0,
             .type = first.dtype(),
             .shape = {static_cast<int32_t>(rows), static_cast<int32_t>(first.size())},
             .summaries = static_cast<internal::gpu::Summary*>(workspace)};
}

absl::Status StatusOf(const char* cuda_error) {
  return cuda_error ? absl::InternalError(absl::StrCat("CUDA: ", cuda_error)) : absl::OkStatus();
}

}  // namespace

size_t WorkspaceBytes(size_t rows, size_t columns) {
  return rows * internal::gpu::BlocksOf(columns) * sizeof(internal::gpu::Summary);
}

absl::Status Launch(const Call& call) {
  if (call.logits.rows() == 0) return absl::OkStatus();
  KBT_RETURN_IF_ERROR(CheckPointer(call.plan, 8, "plan"));
  KBT_RETURN_IF_ERROR(CheckArray(call.results, "results"));
  if (call.masks) KBT_RETURN_IF_ERROR(CheckArray(call.masks, "masks"));
  if (call.previous) KBT_RETURN_IF_ERROR(CheckArray(call.previous, "previous"));
  KBT_ASSIGN_OR_RETURN(Job job, JobFor(call.logits, call.workspace, call.workspace_bytes));
  job.masks = call.masks;
  job.mask_count = call.logits.rows();
  job.mask_words = call.mask_words;
  job.plan = static_cast<const char*>(call.plan);
  job.previous = call.previous;
  job.results = call.results;
  return StatusOf(internal::gpu::Enqueue(job, call.stream));
}

absl::Status Sample(const Step& step) {
  const size_t rows = step.logits.rows();
  if (rows == 0) return absl::OkStatus();
  KBT_RETURN_IF_ERROR(CheckArray(step.slots, "slots"));
  KBT_RETURN_IF_ERROR(CheckArray(step.settings, "settings"));
  KBT_RETURN_IF_ERROR(CheckArray(step.digests, "digests"));
  KBT_RETURN_IF_ERROR(CheckArray(step.tokens, "tokens"));
  KBT_RETURN_IF_ERROR(CheckArray(step.outcomes, "outcomes"));
  if (step.logprobs) KBT_RETURN_IF_ERROR(CheckArray(step.logprobs, "logprobs"));
  if (step.masks || step.mask_count > 0) KBT_RETURN_IF_ERROR(CheckArray(step.masks, "masks"));
  if (step.mask_rows) {
    KBT_RETURN_IF_ERROR(CheckArray(step.mask_rows, "mask_rows"));
  } else if (step.masks && step.mask_count != rows) {
    return Refuse("there are ", step.mask_count, " masks for ", rows, " rows, and no mask_rows");
  }
  KBT_ASSIGN_OR_RETURN(Job job, JobFor(step.logits, step.workspace, step.workspace_bytes));
  job.masks = step.masks;
  job.mask_count = step.mask_count;
  job.mask_words = step.mask_words;
  job.mask_rows = step.mask_rows;
  job.slots = step.slots;
  job.settings = reinterpret_cast<const internal::gpu::Request*>(step.settings);
  job.digests = step.digests;
  job.slot_count = step.slot_count;
  job.tokens = step.tokens;
  job.logprobs = step.logprobs;
  job.outcomes = step.outcomes;
  return StatusOf(internal::gpu::Enqueue(job, step.stream));
}

absl::Status Advance(const Accepted& accepted) {
  if (accepted.rows == 0 || accepted.width == 0) return absl::OkStatus();
  KBT_RETURN_IF_ERROR(CheckRows(accepted.rows));
  KBT_RETURN_IF_ERROR(CheckArray(accepted.tokens, "tokens"));
  KBT_RETURN_IF_ERROR(CheckArray(accepted.slots, "slots"));
  KBT_RETURN_IF_ERROR(CheckArray(accepted.digests, "digests"));
  return StatusOf(internal::gpu::Enqueue(accepted));
}

}  // namespace kbt::experimental::cuda
