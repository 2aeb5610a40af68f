// One shard's side of a round: it answers a query from its own slice of a row.

#ifndef KBT_SAMPLER_SHARDS_SLICE_H_
#define KBT_SAMPLER_SHARDS_SLICE_H_

#include <cstddef>

#include "sampler/internal/state/sampler_state.h"
#include "sampler/logits.h"
#include "sampler/shards/message.h"

namespace kbt::internal {

// Any error goes into the message. The slice is scanned anew, so that no scratch memory is held for
// each row of a batch between rounds.
Message Answer(const Query& query, SamplerState& state, Logits slice, size_t offset, Mask mask);

}  // namespace kbt::internal

#endif  // KBT_SAMPLER_SHARDS_SLICE_H_
