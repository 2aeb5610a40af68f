// Checks a call's arguments, and puts its kernels on the stream.

#include "sampler/cuda/internal/kernels/job.h"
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

absl::Status CheckLogits(const SampleCall& step) {
  const Logits first = step.logits[0];
  KBT_RETURN_IF_ERROR(internal::CheckRow(first));
  KBT_RETURN_IF_ERROR(internal::CheckLength(first.size(), 0));
  KBT_RETURN_IF_ERROR(CheckRows(step.logits.rows()));
  KBT_RETURN_IF_ERROR(
      CheckPointer(first.data(), first.dtype() == DType::kFloat32 ? 4 : 2, "logits"));
  KBT_RETURN_IF_ERROR(CheckPointer(step.workspace, 8, "workspace"));
  const size_t needed = WorkspaceBytes(step.logits.rows(), first.size());
  if (step.workspace_bytes >= needed) return absl::OkStatus();
  return Refuse("the workspace has ", step.workspace_bytes, " bytes, and needs ", needed);
}

absl::Status StatusOf(const char* cuda_error) {
  return cuda_error ? absl::InternalError(absl::StrCat("CUDA: ", cuda_error)) : absl::OkStatus();
}

}  // namespace

size_t WorkspaceBytes(size_t rows, size_t columns) {
  return rows * internal::gpu::BlocksOf(columns) * sizeof(internal::gpu::Summary);
}

absl::Status Sample(const SampleCall& step) {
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
  KBT_RETURN_IF_ERROR(CheckLogits(step));
  const Logits first = step.logits[0];
  const auto* logits = static_cast<const char*>(first.data());
  const Job job = {
      .step = step,
      .logits = logits,
      .row_bytes = rows > 1 ? static_cast<const char*>(step.logits[1].data()) - logits : 0,
      .type = first.dtype(),
      .rows = static_cast<int32_t>(rows),
      .columns = static_cast<int32_t>(first.size())};
  return StatusOf(internal::gpu::Enqueue(job));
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
