// What batches and shards both ask of their slots. Slot is a parameter since kbt::Slot belongs to
// the layer above.

#ifndef KBT_SAMPLER_INTERNAL_DRAW_SLOTS_H_
#define KBT_SAMPLER_INTERNAL_DRAW_SLOTS_H_

#include <algorithm>
#include <span>
#include <utility>
#include <vector>

#include "sampler/internal/base/scratch.h"
#include "sampler/internal/base/status.h"
#include "sampler/logits.h"

namespace kbt::internal {

template <class Slot>
absl::Status CheckSlots(LogitMatrix rows, std::span<Slot> slots) {
  if (rows.rows() != slots.size()) {
    return Refuse("there are ", slots.size(), " samplers for ", rows.rows(), " rows");
  }
  const Scratch<std::vector<std::pair<uintptr_t, size_t>>> places;
  places->clear();
  for (size_t i = 0; i < slots.size(); ++i) {
    if (slots[i].sampler == nullptr) return Refuse("the sampler of row ", i, " is null");
    places->emplace_back(reinterpret_cast<uintptr_t>(slots[i].sampler), i);
  }
  std::ranges::sort(*places);
  const auto twice =
      std::ranges::adjacent_find(*places, {}, [](auto place) { return place.first; });
  if (twice == places->end()) return absl::OkStatus();
  return Refuse("rows ", twice[0].second, " and ", twice[1].second, " have the same sampler");
}

template <class Slot>
absl::Status FailAll(std::span<Slot> slots, const absl::Status& error) {
  for (Slot& slot : slots) slot.token = error;
  return error;
}

}  // namespace kbt::internal

#endif  // KBT_SAMPLER_INTERNAL_DRAW_SLOTS_H_
