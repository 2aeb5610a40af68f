// Draws the CPU's tokens on a GPU, so that the logits stay there. It is compiled and tested on the
// host, not yet run on a GPU, and this API may change. docs/cuda.md has an example.
//
// A step is Prepare, a copy of the plan to the device, and Launch. Once the results are back,
// Record brings each sampler up to date.

#ifndef KBT_SAMPLER_CUDA_SAMPLE_H_
#define KBT_SAMPLER_CUDA_SAMPLE_H_

#include <cstddef>
#include <optional>
#include <span>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "sampler/cuda/call.h"
#include "sampler/sampler.h"

namespace kbt::experimental::cuda {

// Writes each sampler's settings, seed, digest and sparse edits into `plan`, for rows of `columns`
// logits. With a scale, the results have the drawn tokens' logprobs.
//
// All the edits work, with temperature, top-k, top-p and min-p in any order. Another stage is
// refused by name.
absl::Status Prepare(std::span<const Sampler* const> samplers, size_t columns,
                     std::optional<Scale> scale, std::vector<std::byte>& plan);

size_t WorkspaceBytes(size_t rows, size_t columns);

// Puts two kernels on the stream. It neither waits nor allocates, so a CUDA graph can capture it.
absl::Status Launch(const Call& call);

// For Call::previous, so that the first step of a chain is like the others. Record refuses it.
Result BeforeAnyStep(const Sampler& sampler);

// Pushes the token of a result that is in host memory, or gives its error and changes nothing.
// A result that does not follow from this sampler's history is refused.
absl::StatusOr<Token> Record(Sampler& sampler, const Result& result);

}  // namespace kbt::experimental::cuda

#endif  // KBT_SAMPLER_CUDA_SAMPLE_H_
