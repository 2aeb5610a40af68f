#include "sampler/shards.h"

#include <vector>

#include "sampler/internal/base/scratch.h"
#include "sampler/internal/base/status.h"
#include "sampler/internal/state/sampler_state.h"
#include "sampler/shards/search.h"
#include "sampler/shards/slice.h"

namespace kbt {
namespace {

using internal::Message;
using internal::Refuse;
using internal::SamplerState;
using internal::ShardSearch;

static_assert(sizeof(Message) == kShardMessageBytes);
constexpr size_t kMaxRanks = 1 << 16;

absl::Status CheckOffered(const Slot& slot) {
  if (!slot.sampler) return Refuse("it skips this row");
  const char* const part = slot.request     ? "logprobs are"
                           : slot.listing   ? "the kept tokens are"
                           : slot.allows    ? "a lazy mask is"
                           : slot.stage     ? "a custom stage is"
                           : slot.processed ? "a processed row is"
                                            : nullptr;
  return part ? Refuse(part, " not offered over shards") : absl::OkStatus();
}

// The rounds of one call. Its vectors are kept for the next.
class Exchange {
 public:
  absl::Status Run(LogitMatrix slices, std::span<Slot> slots, const Shard& shard) {
    absl::Status checked =
        shard.failure.ok() ? internal::CheckSlots(slices.rows(), slots) : shard.failure;
    if (!checked.ok()) {
      // The others are waiting, so this rank still takes part in one round.
      mine_.assign(slots.size(), Message::Of(checked));
      if (!slots.empty()) KBT_RETURN_IF_ERROR(Gather(shard));
      return checked;
    }

    open_.clear();
    for (size_t i = 0; i < slots.size(); ++i) {
      open_.push_back(
          {i, ShardSearch(slots[i].sampler ? internal::StateOf(*slots[i].sampler) : nobody_)});
    }
    while (!open_.empty()) {
      mine_.clear();
      for (const auto& [i, search] : open_) {
        const absl::Status offered = CheckOffered(slots[i]);
        mine_.push_back(!offered.ok()
                            ? Message::Of(offered)
                            : internal::Answer(search.query(), internal::StateOf(*slots[i].sampler),
                                               slices[i], shard.offset, slots[i].mask));
      }
      KBT_RETURN_IF_ERROR(Gather(shard));
      Merge(slots, shard.ranks);
    }

    // Not before, since a collective that fails must leave every sampler as it was.
    for (Slot& slot : slots) {
      if (!slot.sampler) slot.token = -1;
      if (!slot.sampler || slot.peeks || !slot.token.ok()) continue;
      if (absl::Status pushed = slot.sampler->Push(*slot.token); !pushed.ok()) slot.token = pushed;
    }
    return absl::OkStatus();
  }

 private:
  struct OpenRow {
    size_t index;
    ShardSearch search;
  };

  absl::Status Gather(const Shard& shard) {
    all_.assign(mine_.size() * shard.ranks, {});
    return shard.all_gather(std::as_bytes(std::span(mine_)),
                            std::as_writable_bytes(std::span(all_)));
  }

  // Every rank hears the same messages, and so closes the same rows.
  void Merge(std::span<Slot> slots, size_t ranks) {
    size_t still_open = 0;
    for (size_t row = 0; row < open_.size(); ++row) {
      answers_.clear();
      for (size_t rank = 0; rank < ranks; ++rank) {
        answers_.push_back(&all_[rank * open_.size() + row]);
      }
      auto& [i, search] = open_[row];
      if (const absl::Status merged = search.Merge(answers_); !merged.ok()) {
        slots[i].token = merged;
      } else if (const std::optional<Token> winner = search.winner()) {
        slots[i].token = *winner;
      } else {
        open_[still_open++] = open_[row];
      }
    }
    open_.erase(open_.begin() + static_cast<ptrdiff_t>(still_open), open_.end());
  }

  SamplerState nobody_;  // A skipped row takes part in one round: other ranks may not skip it.
  std::vector<OpenRow> open_;
  std::vector<Message> mine_;
  std::vector<Message> all_;
  std::vector<const Message*> answers_;
};

}  // namespace

absl::Status SampleShards(LogitMatrix slices, std::span<Slot> slots, const Shard& shard) {
  if (!shard.all_gather) return internal::FailAll(slots, Refuse("the shard has no all_gather"));
  if (shard.ranks == 0 || shard.ranks > kMaxRanks) {
    return internal::FailAll(slots,
                             Refuse("ranks must be from 1 to ", kMaxRanks, "; got ", shard.ranks));
  }
  const absl::Status status = internal::Scratch<Exchange>()->Run(slices, slots, shard);
  return status.ok() ? status : internal::FailAll(slots, status);
}

}  // namespace kbt
