#include "sampler/internal/state/marker.h"

#include <algorithm>

namespace kbt::internal {

Marker::Marker(std::string_view key, const History& history) : keys_(key) {
  MoveTo(history, history.tokens().size());
}

size_t Marker::FreeSlot(uint32_t hash) const {
  size_t slot = hash & (slots_.size() - 1);
  while (slots_[slot] != 0) slot = (slot + 1) & (slots_.size() - 1);
  return slot;
}

void Marker::MakeRoomForOne() {
  if (firsts_.size() == firsts_.capacity()) firsts_.reserve(2 * firsts_.size() + 16);
  if (2 * firsts_.size() < slots_.size()) return;
  slots_ = std::vector<uint32_t>(std::max<size_t>(32, 2 * slots_.size()));
  for (uint32_t i = 0; i < firsts_.size(); ++i) slots_[FreeSlot(firsts_[i].hash)] = i + 1;
}

void Marker::MoveTo(const History& history, size_t size) {
  for (; !firsts_.empty() && firsts_.back().size > size; firsts_.pop_back()) {
    size_t slot = firsts_.back().hash & (slots_.size() - 1);
    while (slots_[slot] != firsts_.size()) slot = (slot + 1) & (slots_.size() - 1);
    slots_[slot] = 0;
  }
  const auto context_at = [&](size_t end) { return ContextAfter(history.tokens().first(end)); };
  for (size_t end = std::max(size_ + 1, kContextSize); end <= size; ++end) {
    MakeRoomForOne();
    const Context context = context_at(end);
    uint64_t word = Salt();
    for (const Token token : context) word = Word(word, IndexOf(token));
    const auto hash = static_cast<uint32_t>(word);
    size_t slot = hash & (slots_.size() - 1);
    const auto is_it = [&](First f) { return f.hash == hash && context_at(f.size) == context; };
    while (slots_[slot] != 0 && !is_it(firsts_[slots_[slot] - 1]))
      slot = (slot + 1) & (slots_.size() - 1);
    if (slots_[slot] != 0) continue;
    firsts_.push_back({static_cast<uint32_t>(end), hash});
    slots_[slot] = static_cast<uint32_t>(firsts_.size());
  }
  size_ = size;
}

}  // namespace kbt::internal
