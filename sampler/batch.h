// Samples many sequences in one call, each with the token that it would draw alone.
//
//   std::vector<kbt::Slot> slots = {{&first}, {&second, grammar_mask}};
//   absl::Status ran = kbt::SampleBatch({logits, 2, vocab_size, kbt::DType::kBFloat16}, slots);

#ifndef KBT_SAMPLER_BATCH_H_
#define KBT_SAMPLER_BATCH_H_

#include <cstddef>
#include <functional>
#include <optional>
#include <span>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "sampler/sampler.h"

namespace kbt {

// One row's part in a batch. Keep the slots between steps, and their logprobs stop allocating.
struct Slot {
  Sampler* sampler = nullptr;  // Null skips the row, whose token is then -1.
  Mask mask = std::nullopt;
  std::optional<LogprobRequest> request = std::nullopt;

  // Set by the call. A row that fails leaves its sampler as it was, and harms no other row. So it
  // is if one of its functions throws a std::exception, whose text becomes the row's error.
  absl::StatusOr<Token> token = absl::StatusOr<Token>();
  Logprobs logprobs = {};  // Only if a token was drawn.

  // The rest of a Draw.
  LazyMask allows = {};
  CustomStage stage = {};
  std::optional<Logits> processed = {};
  std::optional<Listing> listing = {};  // Asks for `kept`.
  Distribution kept = {};
  bool peeks = false;  // Leaves it to Push to record the token.
};

// Runs task(i) once for each i below `count`, on any threads, and returns when all have ended.
// kbt starts no thread of its own. With OpenMP, it is a `parallel for`.
using Executor = std::function<void(size_t count, const std::function<void(size_t)>& task)>;

// Calls Sample on row i for slots[i], on this thread unless there is an executor.
//
// The result is about the batch as a whole. If the slots do not match the rows, or a sampler is
// there twice, nothing is drawn and every slot holds that error too.
absl::Status SampleBatch(LogitMatrix rows, std::span<Slot> slots, const Executor& executor = {});

// For rows that lie apart, or are short lists.
absl::Status SampleBatch(std::span<const Logits> rows, std::span<Slot> slots,
                         const Executor& executor = {});

namespace internal {

// With no executor, this thread runs the tasks. What one throws is thrown here, and never through
// the host, where it would end the process.
void RunOn(const Executor& executor, size_t count, const std::function<void(size_t)>& task);

absl::Status CheckSlots(size_t rows, std::span<Slot> slots);
absl::Status FailAll(std::span<Slot> slots, const absl::Status& error);

}  // namespace internal
}  // namespace kbt

#endif  // KBT_SAMPLER_BATCH_H_
