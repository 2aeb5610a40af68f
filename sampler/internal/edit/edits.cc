#include "sampler/internal/edit/edits.h"

#include <algorithm>
#include <cmath>

#include "sampler/internal/rules/formulas.h"

namespace kbt::internal {
namespace {

// Whether the text ends in all of the sequence but its last token.
bool Awaits(std::span<const Token> text, std::span<const Token> sequence) {
  const size_t lead = sequence.size() - 1;
  return text.size() >= lead && std::ranges::equal(text.last(lead), sequence.first(lead));
}

template <class Target>
void ApplyBans(const Options& o, const History& history, RepeatFinder& finder, Target& row) {
  const auto ban = [&](Token id) { row.Apply({.id = id, .bans = true}); };
  const auto ban_all = [&](std::span<const Token> ids) {
    for (const Token id : ids) ban(id);
  };
  for (const std::vector<Token>& ids : o.banned_sequences) {
    if (Awaits(history.Within({.with_prompt = o.banned_sequences_see_prompt}), ids))
      ban(ids.back());
  }
  if (o.no_repeat_ngram_size == 1) ban_all(history.tokens());
  if (o.no_repeat_ngram_size > 1) {
    for (const Repeat repeat :
         finder.Find(history.tokens(), o.no_repeat_ngram_size - 1, row.end())) {
      ban(repeat.next);
    }
  }
  if (history.output().empty()) ban_all(o.banned_first_token_ids);
  if (IsTooShort(o, history.lengths())) ban_all(o.eos_token_ids);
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
  if (o.dry_multiplier > 0) breakers_ = std::make_shared<Breakers>(o);
}

void Editor::MakeRoomForOne() {
  for (Penalties& penalties : penalties_) penalties.tally.MakeRoomForOne();
}

void Editor::MoveTo(const History& history, size_t size) {
  for (Penalties& penalties : penalties_) penalties.tally.MoveTo(history, size);
}

template <class Target>
void Editor::Apply(const Options& o, const History& history, RepeatFinder& finder,
                   Target& row) const {
  ApplyBans(o, history, finder, row);
  for (const auto& [id, bias] : o.logit_bias) ApplyBias(id, bias, row);
  for (const auto& [ids, bias] : o.sequence_bias) {
    if (Awaits(history.tokens(), ids)) ApplyBias(ids.back(), bias, row);
  }
  if (breakers_ && o.dry_before_penalties) ApplyDry(o, history, finder, row);
  for (const Penalties& p : penalties_) {
    const std::span<const Tally::Count> counts = p.tally.counts();
    for (size_t i = 0; i < counts.size(); ++i) {
      if (constexpr size_t kAhead = 16; i + kAhead < counts.size())
        row.ExpectEdit(counts[i + kAhead].id);
      row.Apply({counts[i].id, p.repetition, p.frequency * static_cast<float>(counts[i].times),
                 p.presence});
    }
  }
  if (breakers_ && !o.dry_before_penalties) ApplyDry(o, history, finder, row);
}

template <class Target>
void Editor::ApplyDry(const Options& o, const History& history, RepeatFinder& finder,
                      Target& row) const {
  const std::span<const Token> text = history.Within({o.dry_window, o.dry_sees_prompt});
  const auto allowed = static_cast<size_t>(o.dry_allowed_length);
  const std::span<const Repeat> repeats = finder.Find(text, allowed, row.end());
  if (repeats.empty()) return;
  const size_t limit =
      breakers_->TokensSince(text, std::ranges::max(repeats, {}, &Repeat::length).length);
  if (limit < allowed) return;
  for (const Repeat repeat : repeats) {
    if (breakers_->IsOneAlone(repeat.next)) continue;
    const float penalty = DryPenalty(o, std::min<size_t>(repeat.length, limit));
    row.Apply({.id = repeat.next, .minus = penalty});
  }
}

template void Editor::Apply(const Options&, const History&, RepeatFinder&, Row&) const;
template void Editor::Apply(const Options&, const History&, RepeatFinder&, ChangeList&) const;

}  // namespace kbt::internal
