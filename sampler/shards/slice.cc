#include "sampler/shards/slice.h"

#include <algorithm>

#include "sampler/errors.h"
#include "sampler/internal/base/status.h"
#include "sampler/internal/draw/stages.h"
#include "sampler/internal/draw/workspace.h"
#include "sampler/internal/rules/option_table.h"

namespace kbt::internal {
namespace {

// A slice with a live token, as the thread's candidates. Queries and messages have the
// vocabulary's ids, and the candidates count from `base_`.
class Slice {
 public:
  Slice(const SamplerState& state, Workspace& space)
      : state_(state), candidates_(space.candidates), base_(space.row.base()) {
    candidates_.Open(space.row);
  }

  void Answer(const Query& query, Message& message) {
    message.top = Outward(candidates_.top());
    switch (query.kind) {
      case Query::kHead:
        return Head(query, message);
      case Query::kRecords:
        return Records(query, message);
      case Query::kQuantiles:
        return Quantiles(query, message);
      case Query::kPrefixes:
        return Prefixes(query, message);
    }
  }

 private:
  Entry Inward(Entry place) const {
    return place.id == kLastRank.id ? place : Entry{place.logit, place.id - base_};
  }
  Entry Outward(Entry token) const { return {token.logit, token.id + base_}; }

  void Head(const Query& query, Message& message) {
    const bool ties = state_.options.top_k_keeps_ties;
    if (ties) candidates_.KeepFirst(query.count, true);
    const std::span<const Entry> head = candidates_.Head(ties ? query.room + 1 : query.count);
    message.is_cut_short = head.size() > query.room;
    for (const Entry token : head.first(head.size() - message.is_cut_short)) {
      message.Add(Outward(token));
    }
  }

  void Records(const Query& query, Message& message) {
    const Noise noise = state_.noise().From(base_);
    // What top-k or min-p cuts from a slice, it also cuts from the row, which has at least as many
    // earlier tokens and as high a top. Not so top-p, whose Z is larger in the row.
    for (const Stage stage : state_.stages) {
      if (stage != Stage::kTopP)
        Narrow(stage, {state_.options, state_.feedback, noise, 0}, candidates_);
    }
    candidates_.KeepThrough(Inward(query.last));
    do {
      const Entry record = candidates_.GumbelArgmax(noise);
      message.Add(Outward(record));
      message.is_cut_short = record.id != candidates_.top().id;
      candidates_.KeepThrough(JustBefore(record));
    } while (message.is_cut_short && message.count < query.count);
  }

  void Quantiles(const Query& query, Message& message) {
    if (RanksBefore(Inward(query.last), candidates_.top())) return;
    candidates_.KeepThrough(Inward(query.last));
    const std::span<const Entry> head = candidates_.Head(query.count);
    message.before =
        std::ranges::upper_bound(head, Inward(query.first), RanksBefore) - head.begin();
    message.between = head.size() - message.before;
    const size_t count = std::min<size_t>(message.between, query.room);
    for (size_t i = 0; i < count; ++i) {
      message.Add(Outward(head[message.before + PlaceOfQuantile(i, count, message.between) - 1]));
    }
  }

  // Each record ranks before the last, so the candidates only ever shrink.
  void Prefixes(const Query& query, Message& message) {
    const auto shrink_to = [&](Entry last) {
      candidates_.KeepThrough(last);
      return !RanksBefore(last, candidates_.top());
    };
    const auto weigh = [&] {
      const double t = query.temperature;
      return t == 0 ? 0
                    : Weight(Level(candidates_.top().logit, query.first.logit, t) +
                             candidates_.LogZAt(t));
    };
    if (shrink_to(Inward(query.last))) message.weight = weigh();
    for (size_t i = 0; i < query.records.size(); ++i) {
      const Entry record = Inward(query.records[i]);
      Prefix prefix = {};
      if (shrink_to(JustBefore(record))) {
        prefix.weight = weigh();
        prefix.count = prefix.higher = candidates_.Count();
        if (state_.options.top_k_keeps_ties)
          prefix.higher = candidates_.CountThrough(BeforeAll(record.logit));
      }
      message.prefixes[i] = prefix;
    }
  }

  const SamplerState& state_;
  Candidates& candidates_;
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

absl::Status TryToAnswer(const Query& query, SamplerState& state, Logits slice, size_t offset,
                         Mask mask, Message& message) {
  KBT_RETURN_IF_ERROR(CheckPrefixCuts(state.options, state.stages, "over shards"));
  KBT_RETURN_IF_ERROR(CheckMask(mask, state.options.vocab_size));
  const auto limit = static_cast<size_t>(state.options.vocab_size);
  if (limit == 0) return Refuse("shards need vocab_size, to tell padding and a missing last slice");
  const size_t begin = std::min(offset, limit);
  const size_t size = std::min(slice.size(), limit - begin);
  message.fingerprint = Word(state.Fingerprint(), FingerprintOf(mask));
  message.begin = begin;
  message.end = begin + size;
  if (size == 0) return absl::OkStatus();

  const Scratch<Workspace> loan;
  Workspace& space = *loan;
  slice = {slice.data(), size, slice.dtype()};
  KBT_RETURN_IF_ERROR(space.row.LoadSlice(slice, begin, state.FiltersWith(mask)));
  state.editor.BanAndBias(state.options, state.history, query.rules, space.repeats, space.row);
  message.biased_top = space.row.FindTop();
  if (const double temperature = MaskTemperature(state.options); query.biased_top != kDead) {
    space.row.RaiseFloor(FloorOfFiniteMasks(query.biased_top, temperature));
    if (query.biased_top <= HighestLoneMask(temperature)) message.spread = SpreadOf(slice, 0);
  }
  state.editor.Penalise(state.options, state.history, space.repeats, space.row);
  KBT_RETURN_IF_ERROR(space.row.FindBest());
  if (space.row.best().logit != kDead) Slice(state, space).Answer(query, message);
  return absl::OkStatus();
}

}  // namespace

Message Answer(const Query& query, SamplerState& state, Logits slice, size_t offset, Mask mask) {
  Message message;
  const absl::Status status = TryToAnswer(query, state, slice, offset, mask, message);
  return status.ok() ? message : Message::Of(status);
}

}  // namespace kbt::internal
