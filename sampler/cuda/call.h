// What a call on a GPU takes and gives. sample.h is the manual.

#ifndef KBT_SAMPLER_CUDA_CALL_H_
#define KBT_SAMPLER_CUDA_CALL_H_

#include <cstddef>
#include <cstdint>

#include "sampler/logits.h"

namespace kbt::experimental::cuda {

// NOLINTNEXTLINE(performance-enum-size): Python reads it as an int32.
enum class Outcome : int32_t {
  kDrawn = 0,
  kBadLogit = 1,     // NaN or +inf in a live token.
  kNoCandidate = 2,  // Every token is dead.
  kWrongShape = 3,   // The plan was made for another number of rows or columns.
  kStalePlan = 4,    // The plan's edits depend on a history that has since grown.
  kNotRun = 5,
};

struct Result {
  Token token;  // -1 unless it was drawn.
  Outcome outcome;
  uint64_t digest;          // Of the history with this token, or as it was if there is none.
  double logprob;           // On the plan's scale; NaN if it has none.
  int32_t length = 0;       // Of the history that the digest is of.
  Token token_or_zero = 0;  // For the model's next step, where -1 would be out of bounds.
};

// Every pointer but the stream is to device memory, and is aligned for its type.
struct Call {
  LogitMatrix logits;
  const void* plan = nullptr;  // A copy of what Prepare wrote, aligned to 8 bytes.
  Result* results = nullptr;   // One for each row.
  void* workspace = nullptr;   // Aligned to 8 bytes, and used by one stream at a time.
  size_t workspace_bytes = 0;
  void* stream = nullptr;  // A cudaStream_t.

  // Null, or a bitmask of `mask_words` words for each row, one after another.
  const uint32_t* masks = nullptr;
  size_t mask_words = 0;

  // Null, or the results of the step before, whose digests then replace the plan's. So one plan
  // serves step after step, with no word from the host. It may be `results` itself.
  const Result* previous = nullptr;
};

}  // namespace kbt::experimental::cuda

#endif  // KBT_SAMPLER_CUDA_CALL_H_
