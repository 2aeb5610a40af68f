// Samples a vocabulary that is split over tensor-parallel ranks, without gathering it. Every rank
// gets the token that one machine would draw. docs/serving.md has the costs.

#ifndef KBT_SAMPLER_SHARDS_H_
#define KBT_SAMPLER_SHARDS_H_

#include <cstddef>
#include <functional>
#include <span>

#include "absl/status/status.h"
#include "sampler/batch.h"

namespace kbt {

// In a round, each rank sends this much for every row that is still open.
inline constexpr size_t kShardMessageBytes = 576;

// Fills `all` with every rank's `mine`, in the same order on all ranks, as MPI_Allgather does.
using AllGather =
    std::function<absl::Status(std::span<const std::byte> mine, std::span<std::byte> all)>;

struct Shard {
  size_t offset = 0;  // The id of this rank's first column.
  size_t ranks = 1;
  AllGather all_gather = {};
  absl::Status failure = {};  // If this rank has no logits to give, why. It reaches every rank.
};

// Every rank calls this with its columns of the rows, and with as many slots. These hold copies of
// the same samplers, with a vocab_size, and masks over the whole vocabulary. The slices may have
// any length, 0 included, and any order, but must cover the ids from 0 on exactly once. A slice is
// copied unless it starts at a multiple of 256.
//
// All the edits work, with temperature, top-k, top-p and min-p in any order. A slot that asks for
// another stage, or for more than a mask and a token, is refused by name.
//
// What goes wrong on one rank, such as NaN or a sampler out of step, is that slot's error on all
// of them. The result is as for SampleBatch, or the collective's own error.
absl::Status SampleShards(LogitMatrix slices, std::span<Slot> slots, const Shard& shard);

}  // namespace kbt

#endif  // KBT_SAMPLER_SHARDS_H_
