// Follows an output into and out of its loops, and tells what break_loops does at the next step.

#ifndef KBT_SAMPLER_INTERNAL_EDIT_LOOPS_H_
#define KBT_SAMPLER_INTERNAL_EDIT_LOOPS_H_

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "sampler/internal/edit/budget.h"
#include "sampler/internal/edit/history.h"
#include "sampler/internal/edit/runs.h"
#include "sampler/internal/rules/loop_rule.h"
#include "sampler/options.h"

namespace kbt::internal {

class Loops {
 public:
  // Closing and ending steer too, in case a mask forbids their tokens.
  enum class Action : uint8_t { kNone, kSteer, kCloseBlock, kEndTurn };

  explicit Loops(const Options& options);

  // As in Tally. `blocks` is null without reasoning tags, and otherwise must have moved already.
  void MakeRoomForOne(const History& history);
  void MoveTo(const History& history, size_t size, const Budget* blocks);
  void EndPrompt();

  bool is_looping() const { return now().is_looping; }
  Action action() const { return now().action; }
  size_t broken() const { return now().broken; }
  bool ended_turn() const { return now().ended_turn; }
  std::span<const Token> ends() const { return ends_; }

 private:
  // How things stand after one more token.
  struct Place {
    // How many tokens so far are of each kind that loop_rule.h names.
    uint32_t old = 0;
    uint32_t stale = 0;
    uint32_t periodic = 0;
    uint32_t relapsed = 0;

    uint32_t repetitive = 0;  // The length of the ending that has met a test; 0 if none is met.
    uint32_t copied = 0;      // Where that text ends in the prompt; 0 if the prompt lacks it.
    uint32_t since = 0;       // The size of the output when the action last began or stopped.
    uint32_t broken = 0;
    Action action = Action::kNone;
    bool is_looping = false;
    bool ended_turn = false;
  };

  const Place& now() const { return places_.back(); }
  bool Meets(loop::Test test, uint32_t Place::* count, const Place& next) const;
  void Count(std::span<const Token> text, Place& place);
  void Detect(std::span<const Token> prompt, std::span<const Token> text, Place& place) const;
  void Decide(std::span<const Token> text, bool is_thinking, Place& place) const;

  bool breaks_;
  std::vector<Token> ends_;
  Runs runs_;
  Runs short_runs_;
  std::vector<Place> places_ = {{}};  // One for each size of the output.
};

}  // namespace kbt::internal

#endif  // KBT_SAMPLER_INTERNAL_EDIT_LOOPS_H_
