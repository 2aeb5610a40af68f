#include "sampler/internal/shards/slice.h"

#include <algorithm>
#include <cmath>

#include "sampler/errors.h"
#include "sampler/internal/base/status.h"
#include "sampler/internal/draw/stages.h"
#include "sampler/internal/draw/workspace.h"
#include "sampler/internal/rules/option_table.h"

namespace kbt::internal {
namespace {

// A slice with a live token, open in the thread's window. Questions and messages have the
// vocabulary's ids, and the window counts from `base_`.
class Slice {
 public:
  Slice(const Sequence& sequence, Workspace& space)
      : sequence_(sequence), window_(space.window), base_(space.row.base()) {
    window_.Open(space.row);
  }

  void Answer(const Question& question, Message& message) {
    message.top = Outward(window_.top());
    switch (question.kind) {
      case Question::kHead:
        return Head(question, message);
      case Question::kStairs:
        return Stairs(question, message);
      case Question::kQuantiles:
        return Quantiles(question, message);
      case Question::kStandings:
        return Standings(question, message);
    }
  }

 private:
  Entry Inward(Entry place) const {
    return place.id == kLastRank.id ? place : Entry{place.logit, place.id - base_};
  }
  Entry Outward(Entry token) const { return {token.logit, token.id + base_}; }

  void Head(const Question& question, Message& message) {
    const bool ties = sequence_.options.top_k_keeps_ties;
    if (ties) window_.KeepFirst(question.count, true);
    const std::span<const Entry> head = window_.Head(ties ? question.room + 1 : question.count);
    message.is_cut_short = head.size() > question.room;
    for (const Entry token : head.first(head.size() - message.is_cut_short)) {
      message.Add(Outward(token));
    }
  }

  void Stairs(const Question& question, Message& message) {
    const Clocks clocks = sequence_.clocks().From(base_);
    // What top-k or min-p cuts from a slice, it also cuts from the row. Not so top-p.
    for (const Stage stage : sequence_.stages) {
      if (stage != Stage::kTopP)
        Narrow(stage, {sequence_.options, sequence_.feedback, clocks, 0}, window_);
    }
    window_.KeepThrough(Inward(question.last));
    do {
      const Entry stair = window_.Race(clocks);
      message.Add(Outward(stair));
      message.is_cut_short = stair.id != window_.top().id;
      window_.KeepThrough(JustBefore(stair));
    } while (message.is_cut_short && message.count < question.count);
  }

  void Quantiles(const Question& question, Message& message) {
    if (RanksBefore(Inward(question.last), window_.top())) return;
    window_.KeepThrough(Inward(question.last));
    const std::span<const Entry> head = window_.Head(question.count);
    message.before =
        std::ranges::upper_bound(head, Inward(question.first), RanksBefore) - head.begin();
    message.between = head.size() - message.before;
    const size_t count = std::min<size_t>(message.between, question.room);
    for (size_t i = 0; i < count; ++i) {
      message.Add(Outward(head[message.before + PlaceOfQuantile(i, count, message.between) - 1]));
    }
  }

  // The contenders rise in rank, so the window only ever shrinks.
  void Standings(const Question& question, Message& message) {
    const auto shrink_to = [&](Entry last) {
      window_.KeepThrough(last);
      return !RanksBefore(last, window_.top());
    };
    const auto weigh = [&] {
      const double t = question.temperature;
      return t == 0
                 ? 0
                 : Weight(Level(window_.top().logit, question.first.logit, t) + window_.LogZAt(t));
    };
    if (shrink_to(Inward(question.last))) message.weight = weigh();
    for (size_t i = 0; i < question.contenders.size(); ++i) {
      const Entry contender = Inward(question.contenders[i]);
      Standing standing = {};
      if (shrink_to(JustBefore(contender))) {
        standing.weight = weigh();
        standing.count = standing.higher = window_.Count();
        if (sequence_.options.top_k_keeps_ties)
          standing.higher = window_.CountThrough(BeforeAll(contender.logit));
      }
      message.standings[i] = standing;
    }
  }

  const Sequence& sequence_;
  Window& window_;
  const Token base_;
};

// Fletcher's checksum, which costs little beside the slice.
uint64_t FingerprintOf(Mask mask) {
  if (!mask) return 0;
  uint64_t sum = 0;
  uint64_t sum_of_sums = 1;
  for (const uint32_t word : *mask) sum_of_sums += sum += word;
  return Word(sum, sum_of_sums);
}

absl::Status TryToAnswer(const Question& question, Sequence& sequence, Logits slice, size_t offset,
                         Mask mask, Message& message) {
  KBT_RETURN_IF_ERROR(CheckPrefixCuts(sequence.options, sequence.stages, "over shards"));
  const size_t limit = IdLimit(sequence.options);
  const size_t begin = std::min(offset, limit);
  const size_t size = std::min(slice.size(), limit - begin);
  if (size < slice.size() && sequence.options.vocab_size == 0) {
    return Refuse("a slice of ", slice.size(), " logits at ", offset, " passes the limit of ",
                  limit);
  }
  message.fingerprint = Word(sequence.Fingerprint(), FingerprintOf(mask));
  message.begin = begin;
  message.end = begin + size;
  if (size == 0) return absl::OkStatus();

  const Workspace::Loan loan = Workspace::Borrow();
  Workspace& space = *loan;
  KBT_RETURN_IF_ERROR(space.row.LoadSlice({slice.data(), size, slice.dtype()}, begin, mask,
                                          sequence.editor.allowed()));
  sequence.editor.Apply(sequence.options, sequence.history, space.repeats, space.row);
  KBT_RETURN_IF_ERROR(space.row.FindBest());
  if (space.row.best().logit != kDead) Slice(sequence, space).Answer(question, message);
  return absl::OkStatus();
}

}  // namespace

Message Answer(const Question& question, Sequence& sequence, Logits slice, size_t offset,
               Mask mask) {
  Message message;
  const absl::Status status = TryToAnswer(question, sequence, slice, offset, mask, message);
  return status.ok() ? message : Message::Of(status);
}

}  // namespace kbt::internal
