// Bans, biases and penalties: what the options and the history do to a row before it is narrowed.

#ifndef KBT_SAMPLER_INTERNAL_EDIT_EDITS_H_
#define KBT_SAMPLER_INTERNAL_EDIT_EDITS_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "sampler/internal/base/boxed.h"
#include "sampler/internal/edit/biases.h"
#include "sampler/internal/edit/breakers.h"
#include "sampler/internal/edit/budget.h"
#include "sampler/internal/edit/history.h"
#include "sampler/internal/edit/loops.h"
#include "sampler/internal/edit/repeat_index.h"
#include "sampler/internal/edit/repeats.h"
#include "sampler/internal/edit/row.h"
#include "sampler/internal/rules/formulas.h"
#include "sampler/options.h"

namespace kbt::internal {

// In place of a Row, for edits that are applied elsewhere.
struct ChangeList {
  std::vector<Change> changes;
  size_t vocab_size = 0;

  void Apply(const Change& change) {
    if (static_cast<size_t>(change.id) < vocab_size) changes.push_back(change);
  }
  template <class ChangeAt>
  void ApplyEach(size_t count, ChangeAt change_at) {
    for (size_t i = 0; i < count; ++i) Apply(change_at(i));
  }
  size_t end() const { return vocab_size; }
};

// Holds what can be prepared ahead of a step. Always give it the options it was made with.
class Editor {
 public:
  Editor() = default;
  // It copies what it can from `earlier`, which must follow the same history.
  Editor(const Options& options, const History& history, const Editor* earlier = nullptr);

  // After this, MoveTo one token further cannot run out of memory.
  void MakeRoomForOne(const History& history);

  // Call after the history grows to `size`, or before it shrinks to that.
  void MoveTo(const History& history, size_t size);

  // Makes the history's output a part of its prompt, or else runs out of memory and changes
  // nothing.
  void EndPrompt(const Options& options, History& history);

  // The token that the reasoning budget forces next, in place of all other edits.
  std::optional<Token> forced() const { return budget_ ? budget_->forced() : std::nullopt; }

  // Null unless break_loops is on, or WatchLoops has been called.
  const Loops* loops() const { return loops_.get(); }
  const Loops& WatchLoops(const Options& options, const History& history);

  // For the scan: that token, or else the allowed_token_ids of the host, or of both owners.
  Mask enforced() const {
    if (budget_ && forced()) return budget_->mask();
    return policy_ && policy_->allowed ? Mask(*policy_->allowed) : std::nullopt;
  }
  Mask allowed() const { return allowed_ && !forced() ? Mask(*allowed_) : enforced(); }
  // And the bitmaps of the host's bans and of the request's.
  std::span<const uint32_t> hosts_banned() const {
    return BitmapOf(policy_ ? &policy_->bans : nullptr);
  }
  std::span<const uint32_t> banned() const { return BitmapOf(bans_.get()); }

  // The edits in their order, to a Row or a ChangeList. Finite masks are found between the two.
  template <class Target>
  void BanAndBias(const Options& options, const History& history, SoftRules rules,
                  RepeatFinder& finder, Target& row) const;
  template <class Target>
  void Penalise(const Options& options, const History& history, RepeatFinder& finder,
                Target& row) const;

  // Two parts of BanAndBias.
  template <class Target>
  void ApplySoftBans(const Options& options, const History& history, SoftRules rules,
                     RepeatFinder& finder, Target& row) const;
  void ApplyHostsBans(const Options& options, const History& history, Row& row) const;

 private:
  // Neighbouring penalties with the same scope share one tally and one pass.
  struct Penalties {
    Tally tally;
    float repetition = 1;
    float frequency = 0;
    float presence = 0;
  };

  std::span<const uint32_t> BitmapOf(const Bans* bans) const {
    return bans && !forced() ? bans->bitmap() : std::span<const uint32_t>();
  }

  template <class Target>
  void ApplyPenalties(Target& row) const;

  // Each part that follows the history.
  template <class Visit>
  void ForEachFollower(Visit visit);

  template <class Target>
  void ApplyDry(const Options& options, const History& history, RepeatFinder& finder,
                Target& row) const;

  template <class Target>
  void BreakLoop(const Options& options, const History& history, RepeatFinder& finder,
                 Target& row) const;

  bool has_edits_ = false;
  const Policy* policy_ = nullptr;    // The options'.
  std::shared_ptr<const Bans> bans_;  // Null if the request has no such lists.
  std::shared_ptr<const std::vector<uint32_t>>
      allowed_;  // The request's, less what the host forbids.
  Biases<&Options::logit_bias> logit_biases_;
  Biases<&Options::sequence_bias> sequence_biases_;
  std::vector<Penalties> penalties_;
  std::optional<Tally> unigrams_;      // For a no_repeat_ngram_size of 1,
  std::optional<RepeatIndex> ngrams_;  // and for a larger one.
  std::optional<RepeatIndex> dry_;
  Boxed<Budget> budget_;
  Boxed<Loops> loops_;
  std::shared_ptr<const Breakers> breakers_;  // Shared by a sampler's copies. Null without DRY.
};

}  // namespace kbt::internal

#endif  // KBT_SAMPLER_INTERNAL_EDIT_EDITS_H_
