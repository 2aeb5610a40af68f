// The search for one row's token, when the row is split among shards.
//
// A shard is one process with a slice of the row; the public API, like MPI, calls it a rank. In
// this folder a rank is only ever a place in the order of the logits. In a round, every shard
// answers the same query about its slice, and gets everyone's answers. All then merge them alike,
// and so come to the same next query, or to the token.
//
//   start --> kHead, if top-k is small ----------------------------> token
//     |         | ties overflowed a message
//     v         v
//     kRecords <-----------------------+
//       |  |                           | the cuts keep none of these records
//       |  +--> [kQuantiles, repeated] --> kPrefixes --------------> token
//       +----------------------------------------------------------> token, if no sum is needed
//
// A record is a token that scores higher than every token ranked before it. Each cut keeps a prefix
// of the ranking, and the winner of a prefix is its last record. So the token is the latest record
// that the cuts keep, and a row of n equally likely tokens has only about ln n records.
//
// For example, with top-p 0.8 and two shards:
//
//   token    a     b     c     d     e
//   shard    0     1     0     1     0
//   p        0.4   0.3   0.15  0.1   0.05
//   score    0.2   1.1   0.7   1.9   -1
//
// kRecords: shard 0 sends c and a, and shard 1 sends d and b. Merged, the row's records are d, b
// and a, since c does not beat b. kPrefixes: each shard weighs its tokens before each record.
// Before d lie 0.55 + 0.3, which is not under 0.8, so top-p cuts d. Before b lie 0.4 + 0, so the
// token is b.
//
// The first round is repeated if a finite mask could matter, or if a soft rule must yield, since no
// shard can tell either from its own slice.
//
// kQuantiles is needed only if top-p follows a cut by count, since its Z ends where that cut fell.

#ifndef KBT_SAMPLER_SHARDS_SEARCH_H_
#define KBT_SAMPLER_SHARDS_SEARCH_H_

#include <array>
#include <cstddef>
#include <optional>
#include <span>

#include "absl/status/status.h"
#include "sampler/internal/rules/noise.h"
#include "sampler/internal/rules/prefix_cuts.h"
#include "sampler/internal/state/sampler_state.h"
#include "sampler/shards/message.h"
#include "sampler/shards/nth_search.h"

namespace kbt::internal {

class ShardSearch {
 public:
  // Tests give less `room`, to meet the overflows that 64 tokens make all but impossible.
  explicit ShardSearch(const SamplerState& state, size_t room = kTokensPerMessage);

  Query query() const;
  absl::Status Merge(std::span<const Message* const> answers);  // One from each shard.
  std::optional<Token> winner() const { return winner_; }

 private:
  using Answers = std::span<const Message* const>;

  absl::Status Begin(Answers answers);  // It finds top_, or changes the edits for another try.
  void MergeHeads(Answers answers);
  void MergeRecords(Answers answers);
  void MergeQuantiles(Answers answers);
  void MergePrefixes(Answers answers);
  void ChooseQuery();

  bool NeedsPrefixes() const;
  Entry EndOfWhatTopPSees() const;
  bool Keeps(Entry token, const Prefix& prefix, double z) const;
  Scored Score(Entry token) const;

  const SamplerState* state_;
  PrefixCuts cuts_;
  Noise noise_;
  size_t room_;
  SoftRules rules_ = SoftRules::kAll;
  float biased_top_ = kDead;  // Set only if a finite mask could matter.
  Query::Kind kind_;
  Entry top_ = {kDead, 0};
  Entry last_ = kLastRank;  // No later rank is kept.
  NthSearch top_k_end_;
  NthSearch min_keep_end_;
  std::array<Entry, kPrefixesPerMessage> records_ = {};  // By falling score, and so toward the top.
  size_t record_count_ = 0;
  std::optional<Token> winner_;
};

}  // namespace kbt::internal

#endif  // KBT_SAMPLER_SHARDS_SEARCH_H_
