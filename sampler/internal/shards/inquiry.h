// The search for one row's token, which every rank makes alike from the same messages.

#ifndef KBT_SAMPLER_INTERNAL_SHARDS_INQUIRY_H_
#define KBT_SAMPLER_INTERNAL_SHARDS_INQUIRY_H_

#include <array>
#include <cstddef>
#include <optional>
#include <span>

#include "absl/status/status.h"
#include "sampler/internal/edit/sequence.h"
#include "sampler/internal/rules/clocks.h"
#include "sampler/internal/rules/prefix_cuts.h"
#include "sampler/internal/shards/message.h"
#include "sampler/internal/shards/nth_search.h"

namespace kbt::internal {

// A small top-k fits in one message, and that settles it. Otherwise the race comes first, as on one
// machine: the slices' stairs give a few contenders, and the first that the cuts keep is the token.
// Only a top-p after a cut by count needs to know where that cut fell.
class Inquiry {
 public:
  // Tests give less `room`, to meet the overflows that 64 tokens make all but impossible.
  explicit Inquiry(const Sequence& sequence, size_t room = kTokensPerMessage);

  Question question() const;
  absl::Status Hear(std::span<const Message* const> answers);  // One from each rank.
  std::optional<Token> winner() const { return winner_; }

 private:
  using Answers = std::span<const Message* const>;

  absl::Status Begin(Answers answers);
  void HearHeads(Answers answers);
  void HearStairs(Answers answers);
  void HearQuantiles(Answers answers);
  void HearStandings(Answers answers);
  void ChooseQuestion();

  bool NeedsStandings() const;
  Entry EndOfNucleusWindow() const;
  bool Keeps(Entry token, const Standing& standing, double z) const;
  double Score(Entry token) const;

  const Sequence* sequence_;
  PrefixCuts cuts_;
  Clocks clocks_;
  size_t room_;
  Question::Kind kind_;
  Entry top_ = {kDead, 0};
  Entry last_ = kLastRank;  // No later rank is kept.
  NthSearch top_k_end_;
  NthSearch min_keep_end_;
  std::array<Entry, kStandingsPerMessage> contenders_ = {};  // By falling score and rising rank.
  size_t contender_count_ = 0;
  std::optional<Token> winner_;
};

}  // namespace kbt::internal

#endif  // KBT_SAMPLER_INTERNAL_SHARDS_INQUIRY_H_
