#include "sampler/shards/search.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "sampler/internal/base/assert.h"
#include "sampler/internal/base/scratch.h"
#include "sampler/internal/base/status.h"
#include "sampler/internal/rules/row_checks.h"

namespace kbt::internal {
namespace {

// The length of the row, if the slices make one.
absl::StatusOr<size_t> Tile(std::span<const Message* const> answers) {
  const Scratch<std::vector<std::pair<size_t, size_t>>> slices;
  slices->clear();
  for (const Message* answer : answers) {
    if (answer->begin < answer->end) slices->emplace_back(answer->begin, answer->end);
  }
  std::ranges::sort(*slices);
  size_t size = 0;
  for (const auto& [begin, end] : *slices) {
    if (begin > size) return Refuse("no rank holds the ids ", size, " to ", begin - 1);
    if (begin < size) return Refuse("two ranks hold the id ", begin);
    size = end;
  }
  if (size == 0) return Refuse("the row is empty");
  return size;
}

}  // namespace

ShardSearch::ShardSearch(const SamplerState& state, size_t room)
    : state_(&state), cuts_(state.options, state.stages), noise_(state.noise()), room_(room) {
  // Ties may overflow a head and waste its round, a risk that only top-p makes worth taking.
  const bool head_settles_it = cuts_.top_k > 0 && cuts_.top_k <= room &&
                               (cuts_.has_top_p() ? cuts_.top_p_follows_top_k : !cuts_.keep_ties);
  kind_ = head_settles_it ? Query::kHead : Query::kRecords;
  if (cuts_.top_p_follows_top_k) top_k_end_ = NthSearch(cuts_.top_k);
  if (cuts_.top_p_follows_min_p && cuts_.min_keep > 1) min_keep_end_ = NthSearch(cuts_.min_keep);
}

Query ShardSearch::query() const {
  Query query = {.kind = kind_, .count = cuts_.top_k, .last = last_};
  if (kind_ == Query::kRecords) query.count = NeedsPrefixes() || cuts_.has_min_p() ? room_ : 1;
  if (kind_ == Query::kQuantiles)
    query = (top_k_end_.is_open() ? top_k_end_ : min_keep_end_).query();
  if (kind_ == Query::kPrefixes) {
    query.first = top_;
    query.last = EndOfWhatTopPSees();
    query.temperature = cuts_.top_p_temperature;
    query.records = std::span(records_).first(record_count_);
  }
  query.room = room_;
  query.rules = rules_;
  query.biased_top = biased_top_;
  return query;
}

absl::Status ShardSearch::Merge(Answers answers) {
  for (size_t shard = 0; shard < answers.size(); ++shard) {
    if (answers[shard]->code != 0) return Within(answers[shard]->status(), "rank ", shard);
    if (answers[shard]->fingerprint != answers[0]->fingerprint) {
      return Refuse("ranks 0 and ", shard, " differ in seed, history, options or mask");
    }
  }
  if (top_.logit == kDead) KBT_RETURN_IF_ERROR(Begin(answers));
  if (top_.logit == kDead) return absl::OkStatus();
  if (kind_ == Query::kHead) MergeHeads(answers);
  if (kind_ == Query::kRecords) MergeRecords(answers);
  if (kind_ == Query::kQuantiles) MergeQuantiles(answers);
  if (kind_ == Query::kPrefixes) MergePrefixes(answers);
  if (!winner_) ChooseQuery();
  return absl::OkStatus();
}

absl::Status ShardSearch::Begin(Answers answers) {
  KBT_ASSIGN_OR_RETURN(const size_t size, Tile(answers));
  KBT_RETURN_IF_ERROR(CheckLength(size, state_->options.vocab_size));
  KBT_RETURN_IF_ERROR(state_->CheckReady(size));
  Entry top = top_;
  float biased_top = kDead;
  Spread spread;
  for (const Message* answer : answers) {
    top = Earlier(top, answer->top);
    biased_top = std::max(biased_top, answer->biased_top);
    spread = spread.With(answer->spread);
  }
  const Options& o = state_->options;
  const bool is_low = biased_top <= HighestLoneMask(MaskTemperature(o));
  const float floor = FloorOfFiniteMasks(biased_top, MaskTemperature(o));
  const bool penalties_raise =
      o.repetition_penalty < 1 || o.frequency_penalty < 0 || o.presence_penalty < 0 ||
      (state_->editor.loops() && state_->editor.loops()->action() > Loops::Action::kSteer);
  if (biased_top_ != biased_top &&
      (is_low || penalties_raise || !IsClearOfFloor(top.logit, floor, o))) {
    biased_top_ = biased_top;
    return absl::OkStatus();
  }
  if (top.logit == kDead || (is_low && spread.Masks(biased_top))) {
    if (rules_ == SoftRules::kNone || !HasSoftRules(o)) return NoCandidate();
    // A yield only raises the top, so its old floor is safe, and saves a round if it stays.
    rules_ = std::ranges::find(kYieldingOrder, rules_)[1];
    return absl::OkStatus();
  }
  top_ = top;
  if (cuts_.min_keep == 1) last_ = cuts_.MinPFloor(top_);
  if (cuts_.temperature == 0) last_ = top_;
  return absl::OkStatus();
}

void ShardSearch::MergeHeads(Answers answers) {
  const Scratch<std::vector<Entry>> head;
  head->clear();
  Entry horizon = kLastRank;  // The heads have every token that ranks before this.
  for (const Message* answer : answers) {
    head->insert(head->end(), answer->tokens().begin(), answer->tokens().end());
    if (answer->is_cut_short) horizon = Earlier(horizon, head->back());
  }
  const auto kth =
      head->begin() + std::min(std::ssize(*head), static_cast<ptrdiff_t>(cuts_.top_k)) - 1;
  std::ranges::nth_element(*head, kth, RanksBefore);
  const Entry cut = cuts_.keep_ties ? AfterAll(kth->logit) : *kth;
  if (RanksBefore(horizon, cut)) return;
  std::erase_if(*head, [&](Entry token) { return RanksBefore(cut, token); });
  std::ranges::sort(*head, RanksBefore);

  const auto weight = [&](Entry token) {
    return cuts_.has_top_p() ? Weight(Level(token.logit, top_.logit, cuts_.top_p_temperature)) : 0;
  };
  const Entry spared = (*head)[std::min(cuts_.min_keep, head->size()) - 1];
  const Entry top_p_sees = cuts_.EndsOf(top_, cut, spared).before_top_p;
  double z = 0;
  for (const Entry token : *head) z += RanksBefore(top_p_sees, token) ? 0 : weight(token);

  Scored leader;
  Prefix prefix = {};  // Top-k has cut already, so `higher` can stay 0.
  for (const Entry token : *head) {
    if (!Keeps(token, prefix, z)) break;
    leader = Better(leader, Score(token));
    prefix.weight += weight(token);
    ++prefix.count;
  }
  KBT_ASSERT(leader.token.logit != kDead);
  winner_ = leader.token.id;
}

// The winner of a prefix of the row is the best of the slices' winners of that prefix, each of
// which is the slice's latest record within it. It stops where some slice has records that it did
// not send.
void ShardSearch::MergeRecords(Answers answers) {
  record_count_ = 0;
  for (Entry last = last_; record_count_ < std::min(room_, records_.size());) {
    Scored leader;
    for (const Message* answer : answers) {
      const auto record = std::ranges::find_if(
          answer->tokens(), [&](Entry token) { return !RanksBefore(last, token); });
      if (record != answer->tokens().end()) {
        leader = Better(leader, Score(*record));
      } else if (answer->is_cut_short) {
        return;
      }
    }
    if (leader.token.logit == kDead) return;
    records_[record_count_++] = leader.token;
    last = JustBefore(leader.token);
  }
}

void ShardSearch::MergeQuantiles(Answers answers) {
  (top_k_end_.is_open() ? top_k_end_ : min_keep_end_).Merge(answers);
  if (top_k_end_.is_open() || min_keep_end_.is_open()) return;
  last_ = Earlier(last_, EndOfWhatTopPSees());
  const auto dropped =
      std::ranges::remove_if(std::span(records_).first(record_count_),
                             [&](Entry token) { return RanksBefore(last_, token); });
  record_count_ -= dropped.size();
}

void ShardSearch::MergePrefixes(Answers answers) {
  double z = 0;
  for (const Message* answer : answers) z += answer->weight;
  for (size_t i = 0; i < record_count_ && !winner_; ++i) {
    Prefix sum = {};
    for (const Message* answer : answers) {
      sum.weight += answer->prefixes[i].weight;
      sum.count += answer->prefixes[i].count;
      sum.higher += answer->prefixes[i].higher;
    }
    if (Keeps(records_[i], sum, z)) winner_ = records_[i].id;
    last_ = JustBefore(records_[i]);
  }
  record_count_ = 0;
}

void ShardSearch::ChooseQuery() {
  if (record_count_ == 0) {
    kind_ = Query::kRecords;
  } else if (records_[0].id == top_.id || !NeedsPrefixes()) {
    winner_ = records_[0].id;
  } else {
    const bool is_searching = top_k_end_.is_open() || min_keep_end_.is_open();
    kind_ = is_searching ? Query::kQuantiles : Query::kPrefixes;
  }
}

bool ShardSearch::NeedsPrefixes() const {
  return cuts_.top_k > 0 || cuts_.has_top_p() || (cuts_.has_min_p() && cuts_.min_keep > 1);
}

Entry ShardSearch::EndOfWhatTopPSees() const {
  const Entry spared = cuts_.min_keep > 1 ? min_keep_end_.found() : top_;
  return cuts_.EndsOf(top_, top_k_end_.found(), spared).before_top_p;
}

// By what ranks before the token, with no need to know where a cut falls.
bool ShardSearch::Keeps(Entry token, const Prefix& prefix, double z) const {
  if (cuts_.top_k > 0 && prefix.higher >= cuts_.top_k) return false;
  if (prefix.count < cuts_.min_keep) return true;
  return !RanksBefore(cuts_.MinPFloor(top_), token) &&
         (!cuts_.has_top_p() || prefix.weight < NucleusWeight(cuts_.top_p, z));
}

Scored ShardSearch::Score(Entry token) const {
  const double level = token.id == top_.id ? 0 : Level(token.logit, top_.logit, cuts_.temperature);
  return {noise_.Score(token.id, level), token};
}

}  // namespace kbt::internal
