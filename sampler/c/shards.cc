// A vocabulary that is split over several ranks, from C.

#include "sampler/shards.h"

#include <span>

#include "sampler/c/slots.h"

using namespace kbt::internal;

kbt_status kbt_sample_shards(const kbt_matrix* matrix, kbt_slot* slots, const kbt_shard* shard) {
  const auto gather = [=](std::span<const std::byte> mine, std::span<std::byte> all) {
    const int code = shard->all_gather(shard->context, mine.data(), mine.size(), all.data());
    return code == 0 ? absl::OkStatus()
                     : absl::UnavailableError(absl::StrCat("all_gather returned ", code));
  };
  return WithSlots(slots, matrix ? matrix->rows : 0, [&](std::span<kbt::Slot> read) {
    if (!matrix || !shard || !shard->all_gather)
      return Refuse("matrix, shard or all_gather is null");
    // A malformed batch goes on as a failure, since the other ranks are waiting to hear of it.
    const absl::Status batch = ReadBatch(*matrix, slots, read);
    return kbt::SampleShards(
        batch.ok() ? MatrixOf(*matrix) : MatrixOf({}), read,
        {shard->offset, shard->ranks, gather, shard->failure ? Refuse(shard->failure) : batch});
  });
}
