#include "sampler/internal/shards/inquiry.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "sampler/internal/base/status.h"
#include "sampler/internal/edit/row.h"

namespace kbt::internal {
namespace {

// The length of the row, if the slices make one.
absl::StatusOr<size_t> Tile(std::span<const Message* const> answers) {
  thread_local std::vector<std::pair<size_t, size_t>> slices;
  slices.clear();
  for (const Message* answer : answers) {
    if (answer->begin < answer->end) slices.emplace_back(answer->begin, answer->end);
  }
  std::ranges::sort(slices);
  size_t size = 0;
  for (const auto& [begin, end] : slices) {
    if (begin > size) return Refuse("no rank holds the ids ", size, " to ", begin - 1);
    if (begin < size) return Refuse("two ranks hold the id ", begin);
    size = end;
  }
  if (size == 0) return Refuse("the row is empty");
  return size;
}

}  // namespace

Inquiry::Inquiry(const Sequence& sequence, size_t room)
    : sequence_(&sequence),
      cuts_(sequence.options, sequence.stages),
      clocks_(sequence.clocks()),
      room_(room) {
  // Ties may overflow a head and waste its round, a risk that only top-p makes worth taking.
  const bool head_settles_it = cuts_.top_k > 0 && cuts_.top_k <= room &&
                               (cuts_.has_top_p() ? cuts_.top_p_follows_top_k : !cuts_.keep_ties);
  kind_ = head_settles_it ? Question::kHead : Question::kStairs;
  if (cuts_.top_p_follows_top_k) top_k_end_ = NthSearch(cuts_.top_k);
  if (cuts_.top_p_follows_min_p && cuts_.min_keep > 1) min_keep_end_ = NthSearch(cuts_.min_keep);
}

Question Inquiry::question() const {
  Question question = {.kind = kind_, .count = cuts_.top_k, .last = last_};
  if (kind_ == Question::kStairs)
    question.count = NeedsStandings() || cuts_.has_min_p() ? room_ : 1;
  if (kind_ == Question::kQuantiles)
    question = (top_k_end_.is_open() ? top_k_end_ : min_keep_end_).question();
  if (kind_ == Question::kStandings) {
    question.first = top_;
    question.last = EndOfNucleusWindow();
    question.temperature = cuts_.top_p_temperature;
    question.contenders = std::span(contenders_).first(contender_count_);
  }
  question.room = room_;
  return question;
}

absl::Status Inquiry::Hear(Answers answers) {
  for (size_t rank = 0; rank < answers.size(); ++rank) {
    if (answers[rank]->code != 0) return Within(answers[rank]->status(), "rank ", rank);
    if (answers[rank]->fingerprint != answers[0]->fingerprint) {
      return Refuse("ranks 0 and ", rank, " differ in seed, history, options or mask");
    }
  }
  if (top_.logit == kDead) KBT_RETURN_IF_ERROR(Begin(answers));
  if (kind_ == Question::kHead) HearHeads(answers);
  if (kind_ == Question::kStairs) HearStairs(answers);
  if (kind_ == Question::kQuantiles) HearQuantiles(answers);
  if (kind_ == Question::kStandings) HearStandings(answers);
  if (!winner_) ChooseQuestion();
  return absl::OkStatus();
}

absl::Status Inquiry::Begin(Answers answers) {
  KBT_ASSIGN_OR_RETURN(const size_t size, Tile(answers));
  KBT_RETURN_IF_ERROR(CheckLength(size, sequence_->options.vocab_size));
  KBT_RETURN_IF_ERROR(sequence_->CheckIdsFit(size));
  for (const Message* answer : answers) top_ = Earlier(top_, answer->top);
  if (top_.logit == kDead) return NoCandidate();
  if (cuts_.min_keep == 1) last_ = cuts_.MinPFloor(top_);
  if (cuts_.temperature == 0) last_ = top_;
  return absl::OkStatus();
}

void Inquiry::HearHeads(Answers answers) {
  thread_local std::vector<Entry> head;
  head.clear();
  Entry horizon = kLastRank;  // The heads have every token that ranks before this.
  for (const Message* answer : answers) {
    head.insert(head.end(), answer->tokens().begin(), answer->tokens().end());
    if (answer->is_cut_short) horizon = Earlier(horizon, head.back());
  }
  const auto kth =
      head.begin() + std::min(std::ssize(head), static_cast<ptrdiff_t>(cuts_.top_k)) - 1;
  std::ranges::nth_element(head, kth, RanksBefore);
  const Entry cut = cuts_.keep_ties ? AfterAll(kth->logit) : *kth;
  if (RanksBefore(horizon, cut)) return;
  std::erase_if(head, [&](Entry token) { return RanksBefore(cut, token); });
  std::ranges::sort(head, RanksBefore);

  const auto weight = [&](Entry token) {
    return cuts_.has_top_p() ? Weight(Level(token.logit, top_.logit, cuts_.top_p_temperature)) : 0;
  };
  const Entry floor = cuts_.top_p_follows_min_p ? cuts_.MinPFloor(top_) : kLastRank;
  double z = 0;
  for (size_t i = 0; i < head.size() && (i < cuts_.min_keep || !RanksBefore(floor, head[i])); ++i) {
    z += weight(head[i]);
  }
  double best = -INFINITY;
  Standing standing = {};  // Top-k has cut already, so `higher` can stay 0.
  for (const Entry token : head) {
    if (!Keeps(token, standing, z)) break;
    if (const double score = Score(token); score > best) {
      best = score;
      winner_ = token.id;
    }
    standing.weight += weight(token);
    ++standing.count;
  }
}

// The row's next stair is the best of each slice's first stair above the one before.
void Inquiry::HearStairs(Answers answers) {
  contender_count_ = 0;
  for (Entry last = last_; contender_count_ < std::min(room_, contenders_.size());) {
    std::optional<Entry> leader;
    double best = -INFINITY;
    for (const Message* answer : answers) {
      const auto stair = std::ranges::find_if(
          answer->tokens(), [&](Entry token) { return !RanksBefore(last, token); });
      if (stair == answer->tokens().end()) {
        if (answer->is_cut_short) return;
        continue;
      }
      const double score = Score(*stair);
      if (!leader || score > best || (score == best && RanksBefore(*stair, *leader))) {
        leader = *stair;
        best = score;
      }
    }
    if (!leader) return;
    contenders_[contender_count_++] = *leader;
    last = JustBefore(*leader);
  }
}

void Inquiry::HearQuantiles(Answers answers) {
  (top_k_end_.is_open() ? top_k_end_ : min_keep_end_).Hear(answers);
  if (top_k_end_.is_open() || min_keep_end_.is_open()) return;
  last_ = Earlier(last_, EndOfNucleusWindow());
  const auto dropped =
      std::ranges::remove_if(std::span(contenders_).first(contender_count_),
                             [&](Entry token) { return RanksBefore(last_, token); });
  contender_count_ -= dropped.size();
}

void Inquiry::HearStandings(Answers answers) {
  double z = 0;
  for (const Message* answer : answers) z += answer->weight;
  for (size_t i = 0; i < contender_count_ && !winner_; ++i) {
    Standing sum = {};
    for (const Message* answer : answers) {
      sum.weight += answer->standings[i].weight;
      sum.count += answer->standings[i].count;
      sum.higher += answer->standings[i].higher;
    }
    if (Keeps(contenders_[i], sum, z)) winner_ = contenders_[i].id;
    last_ = JustBefore(contenders_[i]);
  }
  contender_count_ = 0;
}

void Inquiry::ChooseQuestion() {
  if (contender_count_ == 0) {
    kind_ = Question::kStairs;
  } else if (contenders_[0].id == top_.id || !NeedsStandings()) {
    winner_ = contenders_[0].id;
  } else {
    const bool is_searching = top_k_end_.is_open() || min_keep_end_.is_open();
    kind_ = is_searching ? Question::kQuantiles : Question::kStandings;
  }
}

bool Inquiry::NeedsStandings() const {
  return cuts_.top_k > 0 || cuts_.has_top_p() || (cuts_.has_min_p() && cuts_.min_keep > 1);
}

// What the cuts before top-p left for it.
Entry Inquiry::EndOfNucleusWindow() const {
  Entry end = cuts_.keep_ties ? AfterAll(top_k_end_.found().logit) : top_k_end_.found();
  if (cuts_.top_p_follows_min_p) {
    end = Earlier(end,
                  Later(cuts_.MinPFloor(top_), cuts_.min_keep > 1 ? min_keep_end_.found() : top_));
  }
  return end;
}

bool Inquiry::Keeps(Entry token, const Standing& standing, double z) const {
  if (cuts_.top_k > 0 && standing.higher >= cuts_.top_k) return false;
  if (standing.count < cuts_.min_keep) return true;
  return !RanksBefore(cuts_.MinPFloor(top_), token) &&
         (!cuts_.has_top_p() || standing.weight < JustUnder(cuts_.top_p) * z);
}

double Inquiry::Score(Entry token) const {
  const double level = token.id == top_.id ? 0 : Level(token.logit, top_.logit, cuts_.temperature);
  return clocks_.Score(token.id, level);
}

}  // namespace kbt::internal
