// What a call on a GPU takes and gives. slots.h is the manual.

#ifndef KBT_SAMPLER_CUDA_CALL_H_
#define KBT_SAMPLER_CUDA_CALL_H_

#include <cstddef>
#include <cstdint>

#include "sampler/logits.h"

namespace kbt::experimental::cuda {

// NOLINTNEXTLINE(performance-enum-size): Python reads it as an int32.
enum class Outcome : int32_t {
  kDrawn = 0,
  kBadLogit = 1,      // NaN or +inf in a live token.
  kNoCandidate = 2,   // Every token is dead.
  kWrongShape = 3,    // The slot was not packed for this number of columns.
  kSkipped = 6,       // Its slot is negative.
  kBadIndex = 7,      // Its slot, or its row of the masks, is past the end.
  kRepeatedSlot = 8,  // An earlier row has its slot, and so would have the same noise.
};

// A sampler's options and seed, in a form that only the same build of kbt can read. Zeros are an
// empty slot.
struct Settings {
  uint64_t words[13];
};

// Every pointer but the stream is to device memory, and is aligned for its type.
struct SampleCall {
  LogitMatrix logits;
  const int32_t* slots = nullptr;  // For each row, its slot. A negative one skips the row.

  // For each slot.
  const Settings* settings = nullptr;
  const uint64_t* digests = nullptr;
  size_t slot_count = 0;

  // For each row. Unless the outcome is kDrawn, the token is -1 and the logprob is NaN.
  int64_t* tokens = nullptr;
  float* logprobs = nullptr;  // May be null. NaN for a slot that has no scale.
  Outcome* outcomes = nullptr;

  void* workspace = nullptr;  // Aligned to 8 bytes, and used by one stream at a time.
  size_t workspace_bytes = 0;
  void* stream = nullptr;  // A cudaStream_t.

  // Null, or `mask_count` bitmasks of `mask_words` words each, one after another.
  const uint32_t* masks = nullptr;
  size_t mask_count = 0;
  size_t mask_words = 0;
  // For each row, which of them it has, or a negative number for none. If null, row i has mask i.
  const int32_t* mask_rows = nullptr;
};

// The tokens that join their slots' histories. The pointers are as in SampleCall.
struct Accepted {
  // `width` for each row. A negative one ends its row, as a rejected draft does.
  const int64_t* tokens = nullptr;
  size_t rows = 0;
  size_t width = 1;
  // For each row, its slot, which no other row has. One outside the slots skips the row.
  const int32_t* slots = nullptr;

  uint64_t* digests = nullptr;
  size_t slot_count = 0;
  void* stream = nullptr;
};

}  // namespace kbt::experimental::cuda

#endif  // KBT_SAMPLER_CUDA_CALL_H_
