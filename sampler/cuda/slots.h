// Draws the CPU's tokens on a GPU, for a serving engine that owns all the state. It is compiled and
// tested on the host, not yet run on a GPU, and this API may change. docs/serving.md shows it.
//
// A slot is the engine's index for a running request. For each one the engine keeps Settings and a
// digest, the 64-bit hash of the history, in two arrays on the device. It fills them from Pack when
// it admits a request. A step is then Sample and Advance, and needs no word from the host.
//
// A batch waits for its slowest row, and some draws have that row's one thread block read much of
// it again. Top-p does so for each winner that it drops deep in the tail. A top-k above the row's
// length over 256, or a final logprob with neither top-k nor min-p, does so several times. Rows
// that do not start at a multiple of 16 bytes are loaded one logit at a time.

#ifndef KBT_SAMPLER_CUDA_SLOTS_H_
#define KBT_SAMPLER_CUDA_SLOTS_H_

#include <cstddef>
#include <cstdint>
#include <optional>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "sampler/cuda/call.h"
#include "sampler/sampler.h"

namespace kbt::experimental::cuda {

struct PackedSampler {
  Settings settings;
  uint64_t digest;
};

// For rows of `columns` logits, from the sampler's history as it stands. With a scale, Sample gives
// the drawn token's logprob. Raw and tempered ones are summed in float32 during the scan, to about
// 1e-6. Final ones are summed in double.
//
// It takes temperature, top-k, top-p and min-p in any order, and refuses other stages and all
// edits.
absl::StatusOr<PackedSampler> Pack(const Sampler& sampler, size_t columns,
                                   std::optional<Scale> scale = std::nullopt);

size_t WorkspaceBytes(size_t rows, size_t columns);

// Draws the token that each slot's sampler would draw on the CPU. It changes no slot, so the same
// call gives the same tokens until Advance.
//
// Both put kernels on the stream, and neither waits nor allocates, so a CUDA graph can capture
// them.
absl::Status Sample(const SampleCall& step);
absl::Status Advance(const Accepted& accepted);

}  // namespace kbt::experimental::cuda

#endif  // KBT_SAMPLER_CUDA_SLOTS_H_
