// Which steps of a history a watermark may mark: those whose context has not occurred before.

#ifndef KBT_SAMPLER_INTERNAL_STATE_MARKER_H_
#define KBT_SAMPLER_INTERNAL_STATE_MARKER_H_

#include <cstddef>
#include <cstdint>
#include <string_view>
#include <vector>

#include "sampler/internal/edit/history.h"
#include "sampler/internal/rules/watermark.h"

namespace kbt::internal {

class Marker {
 public:
  Marker(std::string_view key, const History& history);

  // Which steps are marked does not depend on the key.
  void SetKey(std::string_view key) { keys_ = WatermarkKeys(key); }

  // As in Tally.
  void MakeRoomForOne();
  void MoveTo(const History& history, size_t size);

  const WatermarkKeys& keys() const { return keys_; }
  bool has_new_context() const { return !firsts_.empty() && firsts_.back().size == size_; }

 private:
  struct First {
    uint32_t size;  // That of the history when the context first ended it.
    uint32_t hash;
  };

  size_t FreeSlot(uint32_t hash) const;

  WatermarkKeys keys_;
  size_t size_ = 0;
  std::vector<First> firsts_;  // By rising size.
  // A hash table of places in firsts_, from 1, with linear probing. They enter in order and leave
  // in the reverse order, so a slot can simply be cleared.
  std::vector<uint32_t> slots_;
};

}  // namespace kbt::internal

#endif  // KBT_SAMPLER_INTERNAL_STATE_MARKER_H_
