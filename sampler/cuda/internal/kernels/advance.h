// The kernel that adds accepted tokens to their slots' histories, with a thread to each row.

#ifndef KBT_SAMPLER_CUDA_INTERNAL_KERNELS_ADVANCE_H_
#define KBT_SAMPLER_CUDA_INTERNAL_KERNELS_ADVANCE_H_

#include "sampler/cuda/internal/kernels/job.h"

namespace kbt::internal::gpu {

KBT_DEVICE void Advance(const Accepted& accepted, size_t row) {
  const int32_t slot = accepted.slots[row];
  if (slot < 0 || static_cast<size_t>(slot) >= accepted.slot_count) return;
  const int64_t* tokens = accepted.tokens + row * accepted.width;
  uint64_t digest = accepted.digests[slot];
  for (size_t i = 0; i < accepted.width && tokens[i] >= 0; ++i) digest = Word(digest, tokens[i]);
  accepted.digests[slot] = digest;
}

}  // namespace kbt::internal::gpu

#endif  // KBT_SAMPLER_CUDA_INTERNAL_KERNELS_ADVANCE_H_
