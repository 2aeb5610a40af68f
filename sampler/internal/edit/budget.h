// Follows a history into and out of its reasoning blocks, and tells which token a spent budget
// forces. The budget may be unlimited.

#ifndef KBT_SAMPLER_INTERNAL_EDIT_BUDGET_H_
#define KBT_SAMPLER_INTERNAL_EDIT_BUDGET_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "sampler/internal/edit/history.h"
#include "sampler/logits.h"
#include "sampler/options.h"

namespace kbt::internal {

class Budget {
 public:
  // It starts at the end of this prompt, whatever output a history has after that.
  Budget(const Options& options, std::span<const Token> prompt);

  // As in Tally.
  void MakeRoomForOne();
  void MoveTo(const History& history, size_t size);

  std::optional<Token> forced() const { return forced_; }
  Mask mask() const { return forced_ ? Mask(mask_) : std::nullopt; }  // It allows that token alone.

  bool IsOpenAfter(size_t output_size) const;  // Whether a block is, at a place that it has passed.
  Token NextOfClosing() const;  // The first of the message and the end that is not yet written.

 private:
  struct Rules;

  enum class Phase : uint8_t { kOutside, kThinking, kClosing };
  struct Event {
    size_t size;  // That of the text when the phase began.
    Phase phase;
  };

  // A start tag inside a block counts for nothing, unless it `renews`. In a prompt it does, since
  // an earlier one may only be quoted.
  void Append(Token token, bool renews);
  void FindForced();
  bool AwaitsCharacter(bool has_waited) const;

  std::shared_ptr<const Rules> rules_;  // Shared by a sampler's copies.
  std::vector<Token> text_;             // The opening or the prompt's end, and then the output.
  size_t output_start_ = 0;
  std::vector<Event> events_ = {{0, Phase::kOutside}};
  std::optional<Token> forced_;
  std::vector<uint32_t> mask_;
};

}  // namespace kbt::internal

#endif  // KBT_SAMPLER_INTERNAL_EDIT_BUDGET_H_
