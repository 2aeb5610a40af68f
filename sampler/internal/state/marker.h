// Which steps of a history a watermark may mark: those whose context has not occurred before.

#ifndef KBT_SAMPLER_INTERNAL_STATE_MARKER_H_
#define KBT_SAMPLER_INTERNAL_STATE_MARKER_H_

#include <cstddef>
#include <string_view>

#include "sampler/internal/edit/history.h"
#include "sampler/internal/edit/runs.h"
#include "sampler/internal/rules/watermark.h"

namespace kbt::internal {

class Marker {
 public:
  Marker(std::string_view key, const History& history) : keys_(key) {
    MoveTo(history, history.tokens().size());
  }

  // Which steps are marked does not depend on the key.
  void SetKey(std::string_view key) { keys_ = WatermarkKeys(key); }

  // As in Tally.
  void MakeRoomForOne(const History& history) { contexts_.MakeRoomForOne(history.tokens()); }
  void MoveTo(const History& history, size_t size) {
    while (contexts_.size() > size) contexts_.Remove(history.tokens().first(contexts_.size()));
    while (contexts_.size() < size) {
      MakeRoomForOne(history);
      contexts_.Add(history.tokens().first(contexts_.size() + 1));
    }
  }

  const WatermarkKeys& keys() const { return keys_; }
  bool has_new_context() const {
    return contexts_.size() >= kContextSize && contexts_.CopyOf(contexts_.size()) == 0;
  }

 private:
  WatermarkKeys keys_;
  Runs contexts_{kContextSize};
};

}  // namespace kbt::internal

#endif  // KBT_SAMPLER_INTERNAL_STATE_MARKER_H_
