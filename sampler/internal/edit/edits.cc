#include "sampler/internal/edit/edits.h"

#include <algorithm>
#include <cmath>

namespace kbt::internal {
namespace {

// Whether the text ends in all of the sequence but its last token.
bool Awaits(std::span<const Token> text, std::span<const Token> sequence) {
  return EndsIn(text, sequence.first(sequence.size() - 1));
}

template <class Target>
void ApplyBias(Token id, double bias, Target& row) {
  row.Apply(
      {.id = id, .minus = -static_cast<float>(bias), .bans = bias == -INFINITY, .is_bias = true});
}

}  // namespace

Editor::Editor(const Options& o, const History& history, const Editor* earlier) {
  if (o.allowed_token_ids) {
    std::vector<uint32_t>& words = allowed_.emplace();
    for (const Token id : *o.allowed_token_ids) {
      words.resize(std::max<size_t>(words.size(), id / 32 + 1));
      words[id / 32] |= 1u << id % 32;
    }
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
  if (o.repetition_penalty != 1) {
    over({o.repetition_window, o.repetition_sees_prompt}).repetition =
        static_cast<float>(o.repetition_penalty);
  }
  if (o.frequency_penalty != 0) {
    over({o.frequency_window, o.frequency_sees_prompt}).frequency =
        static_cast<float>(o.frequency_penalty);
  }
  if (o.presence_penalty != 0) {
    over({o.presence_window, o.presence_sees_prompt}).presence =
        static_cast<float>(o.presence_penalty);
  }

  const auto index = [&](std::optional<RepeatIndex> Editor::* member, RepeatRule rule) {
    const auto& known = (earlier ? earlier : this)->*member;
    this->*member = known && known->rule() == rule ? *known : RepeatIndex(rule, history);
  };
  const auto n = static_cast<size_t>(o.no_repeat_ngram_size);
  if (n == 1) unigrams_ = earlier && earlier->unigrams_ ? *earlier->unigrams_ : tally({});
  if (n > 1) index(&Editor::ngrams_, {.scope = {}, .least = n - 1, .most = n - 1});
  if (o.dry_multiplier > 0) {
    index(&Editor::dry_, {.scope = {o.dry_window, o.dry_sees_prompt},
                          .least = static_cast<size_t>(o.dry_allowed_length),
                          .most = DrySaturation(o)});
    breakers_ = std::make_shared<Breakers>(o);
  }
  if (o.reasoning_budget >= 0) budget_.emplace(o, history);
}

template <class Visit>
void Editor::ForEachFollower(Visit visit) {
  for (Penalties& penalties : penalties_) visit(penalties.tally);
  if (unigrams_) visit(*unigrams_);
  if (ngrams_) visit(*ngrams_);
  if (dry_) visit(*dry_);
  if (budget_) visit(*budget_);
}

void Editor::MakeRoomForOne() {
  ForEachFollower([](auto& follower) { follower.MakeRoomForOne(); });
}

void Editor::MoveTo(const History& history, size_t size) {
  ForEachFollower([&](auto& follower) { follower.MoveTo(history, size); });
}

template <class Target>
void Editor::Apply(const Options& o, const History& history, SoftRules rules, RepeatFinder& finder,
                   Target& row) const {
  if (forced()) return;
  ApplyBans(o, history, rules, finder, row);
  for (const auto& [id, bias] : o.logit_bias) ApplyBias(id, bias, row);
  for (const auto& [ids, bias] : o.sequence_bias) {
    if (Awaits(history.tokens(), ids)) ApplyBias(ids.back(), bias, row);
  }
  if (o.dry_before_penalties) ApplyDry(o, history, finder, row);
  for (const Penalties& p : penalties_) {
    const std::span<const Tally::Count> counts = p.tally.counts();
    row.ApplyEach(counts.size(), [all = counts.data(), repetition = p.repetition,
                                  frequency = p.frequency, presence = p.presence](size_t i) {
      return Change{all[i].id, repetition, frequency * static_cast<float>(all[i].times), presence};
    });
  }
  if (!o.dry_before_penalties) ApplyDry(o, history, finder, row);
}

template <class Target>
void Editor::ApplyBans(const Options& o, const History& history, SoftRules rules,
                       RepeatFinder& finder, Target& row) const {
  const auto ban = [&](Token id) { row.Apply({.id = id, .bans = true}); };
  const auto ban_all = [&](std::span<const Token> ids) {
    for (const Token id : ids) ban(id);
  };
  for (const std::vector<Token>& ids : o.banned_sequences) {
    if (Awaits(history.Within({.with_prompt = o.banned_sequences_see_prompt}), ids))
      ban(ids.back());
  }
  if (history.output().empty()) ban_all(o.banned_first_token_ids);
  if (rules == SoftRules::kNone) return;
  if (std::ssize(history.output()) < o.min_new_tokens ||
      std::ssize(history.tokens()) < o.min_length) {
    ban_all(o.eos_token_ids);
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

template void Editor::Apply(const Options&, const History&, SoftRules, RepeatFinder&, Row&) const;
template void Editor::Apply(const Options&, const History&, SoftRules, RepeatFinder&,
                            ChangeList&) const;

}  // namespace kbt::internal
