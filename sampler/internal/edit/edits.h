// Bans, biases and penalties: what the options and the history do to a row before it is narrowed.

#ifndef KBT_SAMPLER_INTERNAL_EDIT_EDITS_H_
#define KBT_SAMPLER_INTERNAL_EDIT_EDITS_H_

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "sampler/internal/edit/history.h"
#include "sampler/internal/edit/repeats.h"
#include "sampler/internal/edit/row.h"
#include "sampler/options.h"

namespace kbt::internal {

// In place of a Row, for edits that are applied elsewhere.
struct ChangeList {
  std::vector<Change> changes;

  void Apply(const Change& change) { changes.push_back(change); }
  void ExpectEdit(Token /*id*/) const {}
};

// Holds what can be prepared ahead of a step. Always give it the options it was made with.
class Editor {
 public:
  Editor() = default;
  Editor(const Options& options, const History& history);

  // Call after the history grows to `size`, or before it shrinks to that.
  void MoveTo(const History& history, size_t size);

  // allowed_token_ids, for the scan.
  Mask allowed() const { return allowed_ ? Mask(*allowed_) : std::nullopt; }

  // To a Row or a ChangeList.
  template <class Target>
  void Apply(const Options& options, const History& history, RepeatFinder& finder,
             Target& row) const;

 private:
  // Neighbouring penalties with the same scope share one tally and one pass.
  struct Penalties {
    Tally tally;
    float repetition = 1;
    float frequency = 0;
    float presence = 0;
  };

  template <class Target>
  void ApplyDry(const Options& options, const History& history, RepeatFinder& finder,
                Target& row) const;
  std::span<const std::vector<Token>> BreakersFrom(Token first) const;
  size_t TokensSinceBreaker(std::span<const Token> text, size_t enough) const;

  std::optional<std::vector<uint32_t>> allowed_;
  std::vector<Penalties> penalties_;
  std::vector<std::vector<Token>> breakers_;  // Sorted.
  size_t longest_breaker_ = 0;
};

}  // namespace kbt::internal

#endif  // KBT_SAMPLER_INTERNAL_EDIT_EDITS_H_
