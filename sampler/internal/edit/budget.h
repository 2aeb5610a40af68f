// Follows a history into and out of its reasoning blocks, and tells which token a spent budget
// forces.

#ifndef KBT_SAMPLER_INTERNAL_EDIT_BUDGET_H_
#define KBT_SAMPLER_INTERNAL_EDIT_BUDGET_H_

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "sampler/internal/edit/history.h"
#include "sampler/logits.h"
#include "sampler/options.h"

namespace kbt::internal {

class Budget {
 public:
  Budget(const Options& options, const History& history);

  // As in Tally.
  void MakeRoomForOne();
  void MoveTo(const History& history, size_t size);

  std::optional<Token> forced() const { return forced_; }
  Mask mask() const { return forced_ ? Mask(mask_) : std::nullopt; }  // It allows that token alone.

 private:
  struct Tag {
    uint32_t size;  // That of the history when a start or an end was complete.
    bool opens;
  };

  size_t budget_;
  std::vector<Token> start_;
  std::vector<Token> end_;
  std::vector<Token> closing_;  // The message, and then the end.
  size_t size_ = 0;
  std::vector<Tag> tags_;
  std::optional<Token> forced_;
  std::vector<uint32_t> mask_;
};

}  // namespace kbt::internal

#endif  // KBT_SAMPLER_INTERNAL_EDIT_BUDGET_H_
