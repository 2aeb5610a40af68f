#include "sampler/batch.h"

#include <atomic>
#include <exception>

#include "sampler/internal/base/status.h"
#include "sampler/internal/draw/slots.h"

namespace kbt {
namespace {

void Fill(Slot& slot, Logits row) {
  slot.token = slot.request ? slot.sampler->Sample(row, slot.mask, *slot.request, slot.logprobs)
                            : slot.sampler->Sample(row, slot.mask);
}

void FillOn(const Executor& executor, LogitMatrix rows, std::span<Slot> slots) {
  for (Slot& slot : slots) slot.token = absl::StatusOr<Token>();
  // Running out of memory must surface on the caller's thread. In a pool it would end the process.
  std::exception_ptr thrown;
  std::atomic_flag has_thrown;
  const auto task = [&](size_t i) {
    try {
      Fill(slots[i], rows[i]);
    } catch (...) {
      if (!has_thrown.test_and_set()) thrown = std::current_exception();
    }
  };
  executor(slots.size(), std::cref(task));
  if (thrown) std::rethrow_exception(thrown);
  for (Slot& slot : slots) {
    if (absl::IsUnknown(slot.token.status())) {
      slot.token = internal::Refuse("the executor did not run this row");
    }
  }
}

}  // namespace

absl::Status SampleBatch(LogitMatrix rows, std::span<Slot> slots, const Executor& executor) {
  if (const absl::Status status = internal::CheckSlots(rows, slots); !status.ok()) {
    return internal::FailAll(slots, status);
  }
  if (executor && slots.size() > 1) {
    FillOn(executor, rows, slots);
  } else {
    for (size_t i = 0; i < slots.size(); ++i) Fill(slots[i], rows[i]);
  }
  return absl::OkStatus();
}

}  // namespace kbt
