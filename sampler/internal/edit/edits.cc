#include "sampler/internal/edit/edits.h"

#include <algorithm>
#include <cmath>
#include <ranges>

#include "sampler/internal/rules/loop_rule.h"
#include "sampler/internal/rules/option_table.h"

namespace kbt::internal {
namespace {

// `owner` is the options `o` themselves, or their host's limits.
template <class Target>
void ApplyBans(const Bans* bans, const Options& owner, const Options& o, const History& history,
               Target& row) {
  const std::span<const Token> text = history.Within(
      {.with_prompt = o.banned_sequences_see_prompt || owner.banned_sequences_see_prompt});
  const auto ban = [&](Token id) { row.Apply({.id = id, .bans = true}); };
  if (bans) bans->ForEachActing(owner, text, ban);
  if (history.output().empty()) std::ranges::for_each(owner.banned_first_token_ids, ban);
}

}  // namespace

Editor::Editor(const Options& o, const History& history, const Editor* earlier)
    : has_edits_(!FirstEdit(o).empty()),
      policy_(PolicyOf(o)),
      logit_biases_(o),
      sequence_biases_(o) {
  if (!o.logit_bias.empty() || !o.banned_sequences.empty()) bans_ = std::make_shared<const Bans>(o);
  if (o.allowed_token_ids) {
    std::vector<Token> ids = *o.allowed_token_ids;
    std::erase_if(ids, [&](Token id) { return !Allows(enforced(), id); });
    allowed_ = std::make_shared<const std::vector<uint32_t>>(PackMask(ids));
  }
  const auto tally = [&](Scope scope) {
    for (size_t i = 0; earlier && i < earlier->penalties_.size(); ++i) {
      if (earlier->penalties_[i].tally.scope() == scope) return earlier->penalties_[i].tally;
    }
    return Tally(scope, history);
  };
  const auto over = [&](Scope scope) -> Penalties& {
    if (penalties_.empty() || penalties_.back().tally.scope() != scope) {
      penalties_.push_back({tally(scope)});
    }
    return penalties_.back();
  };
  const auto add_repetition = [&] {
    if (o.repetition_penalty == 1) return;
    penalties_.push_back({tally({o.repetition_window, o.repetition_sees_prompt}),
                          static_cast<float>(o.repetition_penalty)});
  };
  if (!o.penalties_before_biases) add_repetition();
  if (o.frequency_penalty != 0) {
    over({o.frequency_window, o.frequency_sees_prompt}).frequency =
        static_cast<float>(o.frequency_penalty);
  }
  if (o.presence_penalty != 0) {
    over({o.presence_window, o.presence_sees_prompt}).presence =
        static_cast<float>(o.presence_penalty);
  }
  if (o.penalties_before_biases) add_repetition();

  const auto index = [&](std::optional<RepeatIndex> Editor::* member, RepeatRule rule) {
    const auto& known = (earlier ? earlier : this)->*member;
    this->*member = known && known->rule() == rule ? *known : RepeatIndex(rule, history);
  };
  const auto n = AsCount(o.no_repeat_ngram_size);
  if (n == 1) unigrams_ = earlier && earlier->unigrams_ ? *earlier->unigrams_ : tally({});
  if (n > 1) index(&Editor::ngrams_, {.scope = {}, .least = n - 1, .most = n - 1});
  if (o.dry_multiplier > 0) {
    index(&Editor::dry_, {.scope = {o.dry_window, o.dry_sees_prompt},
                          .least = AsCount(o.dry_allowed_length),
                          .most = DrySaturation(o)});
    breakers_ = std::make_shared<Breakers>(o);
  }
  if (FollowsBlocks(o)) {
    budget_ = std::make_unique<Budget>(o, history.prompt());
    budget_->MoveTo(history, history.tokens().size());
  }
  if (o.break_loops) WatchLoops(o, history);
}

const Loops& Editor::WatchLoops(const Options& o, const History& history) {
  if (!loops_) {
    auto loops = std::make_unique<Loops>(o);
    loops->MoveTo(history, history.tokens().size(), budget_.get());
    loops_ = std::move(loops);
  }
  return *loops_;
}

template <class Visit>
void Editor::ForEachFollower(Visit visit) {
  for (Penalties& penalties : penalties_) visit(penalties.tally);
  if (unigrams_) visit(*unigrams_);
  if (ngrams_) visit(*ngrams_);
  if (dry_) visit(*dry_);
  if (budget_) visit(*budget_);
}

void Editor::MakeRoomForOne(const History& history) {
  ForEachFollower([](auto& follower) { follower.MakeRoomForOne(); });
  if (loops_) loops_->MakeRoomForOne(history);
}

void Editor::MoveTo(const History& history, size_t size) {
  ForEachFollower([&](auto& follower) { follower.MoveTo(history, size); });
  if (loops_) loops_->MoveTo(history, size, budget_.get());
}

void Editor::EndPrompt(const Options& o, History& history) {
  if (budget_) *budget_ = Budget(o, history.tokens());
  history.EndPrompt();
  if (loops_) loops_->EndPrompt();
  for (Penalties& penalties : penalties_) penalties.tally.EndPrompt(history);
  if (dry_) dry_->EndPrompt(history);  // N-gram bans always see the prompt.
}

template <class Target>
void Editor::BanAndBias(const Options& o, const History& history, SoftRules rules,
                        RepeatFinder& finder, Target& row) const {
  if (!has_edits_ || forced()) return;
  ApplyBans(bans_.get(), o, o, history, row);
  if (policy_) ApplyBans(&policy_->bans, policy_->limits, o, history, row);
  ApplySoftBans(o, history, rules, finder, row);
  if (o.penalties_before_biases) ApplyPenalties(row);
  constexpr std::span<const uint32_t> kNone;
  logit_biases_.Apply(o, bans_ ? bans_->biases() : kNone, policy_ ? policy_->bans.biases() : kNone,
                      history.tokens(), row);
  const auto all = [](size_t size) { return std::views::iota(size_t{0}, size); };
  sequence_biases_.Apply(o, all(o.sequence_bias.size()),
                         all(policy_ ? policy_->limits.sequence_bias.size() : 0), history.tokens(),
                         row);
}

template <class Target>
void Editor::Penalise(const Options& o, const History& history, RepeatFinder& finder,
                      Target& row) const {
  if (!has_edits_ || forced()) return;
  if (o.dry_before_penalties) ApplyDry(o, history, finder, row);
  if (!o.penalties_before_biases) ApplyPenalties(row);
  if (!o.dry_before_penalties) ApplyDry(o, history, finder, row);
  if (loops_ && loops_->action() != Loops::Action::kNone) BreakLoop(o, history, finder, row);
}

template <class Target>
void Editor::BreakLoop(const Options& o, const History& history, RepeatFinder& finder,
                       Target& row) const {
  const Token closing = budget_ ? budget_->NextOfClosing() : -1;
  std::span<const Token> lifted;
  // After a part of a character, an end would leave invalid UTF-8.
  const auto is_last = [&](const auto& fragment) { return fragment[0] == history.output().back(); };
  if (loops_->action() != Loops::Action::kSteer &&
      std::ranges::none_of(o.reasoning_fragments, is_last))
    lifted = loops_->action() == Loops::Action::kEndTurn ? loops_->ends() : std::span(&closing, 1);
  for (const Token id : lifted) row.Apply({.id = id, .minus = -loop::kLift});
  const auto recent = history.Within({.window = loop::kSteeringWindow, .with_prompt = false});
  for (const auto [id, length] : finder.Find(recent, loop::kShortestSteered, row.end())) {
    if (!std::ranges::binary_search(lifted, id))
      row.Apply({.id = id, .minus = loop::Penalty(length)});
  }
}

template <class Target>
void Editor::ApplyPenalties(Target& row) const {
  for (const Penalties& p : penalties_) {
    const std::span<const Tally::Count> counts = p.tally.counts();
    row.ApplyEach(counts.size(), [all = counts.data(), repetition = p.repetition,
                                  frequency = p.frequency, presence = p.presence](size_t i) {
      return Change{all[i].id, repetition, frequency * static_cast<float>(all[i].times), presence};
    });
  }
}

void Editor::ApplyHostsBans(const Options& o, const History& history, Row& row) const {
  if (forced() || !policy_) return;
  const Options& limits = policy_->limits;
  ApplyBans(&policy_->bans, limits, o, history, row);
  const auto ban = [&](const auto& entry) {
    if (entry.bias == -INFINITY && Acts(entry, history.tokens()))
      row.Apply({.id = kLastId(entry), .bans = true});
  };
  for (const uint32_t place : policy_->bans.biases()) ban(limits.logit_bias[place]);
  std::ranges::for_each(limits.sequence_bias, ban);
}

template <class Target>
void Editor::ApplySoftBans(const Options& o, const History& history, SoftRules rules,
                           RepeatFinder& finder, Target& row) const {
  const auto ban = [&](Token id) { row.Apply({.id = id, .bans = true}); };
  if (rules == SoftRules::kNone) return;
  if (std::ssize(history.output()) < o.min_new_tokens ||
      std::ssize(history.tokens()) < o.min_length) {
    std::ranges::for_each(o.eos_token_ids, ban);
  }
  if (rules == SoftRules::kLengths) return;
  if (unigrams_) {
    for (const Tally::Count count : unigrams_->counts()) ban(count.id);
  }
  if (ngrams_) {
    for (const Repeat repeat : ngrams_->Find(history, finder, row.end())) ban(repeat.next);
  }
}

template <class Target>
void Editor::ApplyDry(const Options& o, const History& history, RepeatFinder& finder,
                      Target& row) const {
  if (!dry_) return;
  const RepeatRule& rule = dry_->rule();
  const std::span<const Repeat> repeats = dry_->Find(history, finder, row.end());
  if (repeats.empty()) return;
  const size_t longest = std::ranges::max(repeats, {}, &Repeat::length).length;
  const size_t limit = std::min(
      rule.most, breakers_->TokensSince(history.Within(rule.scope), std::min(longest, rule.most)));
  if (limit < rule.least) return;
  const float least_penalty = DryPenalty(o, rule.least);  // Most repeats are that short.
  for (const Repeat repeat : repeats) {
    if (breakers_->IsOneAlone(repeat.next)) continue;
    const size_t length = std::min<size_t>(repeat.length, limit);
    row.Apply(
        {.id = repeat.next, .minus = length == rule.least ? least_penalty : DryPenalty(o, length)});
  }
}

template void Editor::BanAndBias(const Options&, const History&, SoftRules, RepeatFinder&,
                                 Row&) const;
template void Editor::BanAndBias(const Options&, const History&, SoftRules, RepeatFinder&,
                                 ChangeList&) const;
template void Editor::Penalise(const Options&, const History&, RepeatFinder&, Row&) const;
template void Editor::Penalise(const Options&, const History&, RepeatFinder&, ChangeList&) const;
template void Editor::ApplySoftBans(const Options&, const History&, SoftRules, RepeatFinder&,
                                    ChangeList&) const;

}  // namespace kbt::internal
