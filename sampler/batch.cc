#include "sampler/batch.h"

#include <algorithm>
#include <atomic>
#include <exception>
#include <new>
#include <vector>

#include "absl/base/config.h"
#include "sampler/internal/base/scratch.h"
#include "sampler/internal/base/status.h"

namespace kbt {

void internal::RunOn(const Executor& executor, size_t count,
                     const std::function<void(size_t)>& task) {
  if (!executor) {
    for (size_t i = 0; i < count; ++i) task(i);
    return;
  }
#ifdef ABSL_HAVE_EXCEPTIONS
  std::exception_ptr thrown;
  std::atomic_flag has_thrown;
  const auto guarded = [&](size_t i) {
    try {
      task(i);
    } catch (...) {
      if (!has_thrown.test_and_set()) thrown = std::current_exception();
    }
  };
  executor(count, std::cref(guarded));
  if (thrown) std::rethrow_exception(thrown);
#else
  executor(count, task);
#endif
}

absl::Status internal::CheckSlots(size_t rows, std::span<Slot> slots) {
  if (rows != slots.size()) {
    return Refuse("there are ", slots.size(), " samplers for ", rows, " rows");
  }
  const Scratch<std::vector<std::pair<uintptr_t, size_t>>> places;
  places->clear();
  for (size_t i = 0; i < slots.size(); ++i) {
    if (slots[i].sampler) places->emplace_back(reinterpret_cast<uintptr_t>(slots[i].sampler), i);
  }
  std::ranges::sort(*places);
  const auto twice =
      std::ranges::adjacent_find(*places, {}, [](auto place) { return place.first; });
  if (twice == places->end()) return absl::OkStatus();
  return Refuse("rows ", twice[0].second, " and ", twice[1].second, " have the same sampler");
}

absl::Status internal::FailAll(std::span<Slot> slots, const absl::Status& error) {
  for (Slot& slot : slots) slot.token = error;
  return error;
}

namespace {

absl::StatusOr<Token> DrawFor(Slot& slot, Logits row) {
  slot.logprobs.top.clear();
  slot.logprobs.named.clear();
  if (slot.sampler == nullptr) return -1;
  const Draw draw = {slot.mask,
                     internal::Borrow(slot.allows),
                     internal::Borrow(slot.stage),
                     slot.processed,
                     slot.request.value_or(LogprobRequest()),
                     slot.request ? &slot.logprobs : nullptr,
                     slot.listing.value_or(Listing::kById),
                     slot.listing ? &slot.kept : nullptr};
#ifdef ABSL_HAVE_EXCEPTIONS
  try {
#endif
    return slot.peeks ? slot.sampler->Peek(row, draw) : slot.sampler->Sample(row, draw);
#ifdef ABSL_HAVE_EXCEPTIONS
  } catch (const std::bad_alloc&) {
    throw;
  } catch (const std::exception& error) {
    return absl::InternalError(
        absl::StrCat("the lazy mask or the custom stage threw: ", error.what()));
  }
#endif
}

template <class Rows>
absl::Status SampleRows(Rows rows, size_t count, std::span<Slot> slots, const Executor& executor) {
  if (const absl::Status status = internal::CheckSlots(count, slots); !status.ok())
    return internal::FailAll(slots, status);
  const auto fill = [&](size_t i) { slots[i].token = DrawFor(slots[i], rows[i]); };
  if (!executor || slots.size() < 2) {
    for (size_t i = 0; i < slots.size(); ++i) fill(i);
    return absl::OkStatus();
  }
  for (Slot& slot : slots) slot.token = absl::StatusOr<Token>();
  internal::RunOn(executor, slots.size(), std::cref(fill));
  for (Slot& slot : slots) {
    if (absl::IsUnknown(slot.token.status()))
      slot.token = internal::Refuse("the executor did not run this row");
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status SampleBatch(LogitMatrix rows, std::span<Slot> slots, const Executor& executor) {
  return SampleRows(rows, rows.rows(), slots, executor);
}

absl::Status SampleBatch(std::span<const Logits> rows, std::span<Slot> slots,
                         const Executor& executor) {
  return SampleRows(rows, rows.size(), slots, executor);
}

}  // namespace kbt
