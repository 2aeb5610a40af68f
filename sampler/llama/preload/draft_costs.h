// What drafts cost on this machine, for one number of busy slots, as the server's rounds show.

#ifndef KBT_SAMPLER_LLAMA_PRELOAD_DRAFT_COSTS_H_
#define KBT_SAMPLER_LLAMA_PRELOAD_DRAFT_COSTS_H_

#include <algorithm>
#include <cstddef>
#include <deque>
#include <map>
#include <optional>
#include <vector>

#include "sampler/draft/drafter.h"

namespace kbt::preload {

// A round is a draft, the target's pass, and all else until the next draft. In seconds.
struct RoundTimes {
  size_t sent = 0;  // By a slot, on average.
  std::optional<double> first_step;
  std::optional<double> later_step;
  double pass = 0;    // All but the draft.
  double reread = 0;  // The part of that in which the draft model reads the batch.
};

class MeasuredCosts {
 public:
  // Lengths up to here are each measured, and longer ones only if they are used.
  static constexpr size_t kLongestTried = 8;

  void Add(const RoundTimes& round, size_t limit) {
    passes_[round.sent].Add(round.pass);
    if (round.sent == 0) plain_.Add(round.pass - round.reread);
    if (round.first_step) first_step_.Add(*round.first_step);
    if (round.later_step) later_step_.Add(*round.later_step);
    is_ready_ |= ++rounds_ >= kTries * (std::min(limit, kLongestTried) + 1) && !plain_.empty();
  }

  bool is_ready() const { return is_ready_; }
  double plain() const { return plain_.Quartile(2); }  // A round of a server with no drafter.

  // Only when ready. Lengths that have not been measured lie on a line through those that have.
  DraftCosts UpTo(size_t limit) const {
    const double first = first_step_.Usual();
    DraftCosts costs = {later_step_.empty() ? first : later_step_.Usual(), {}};
    for (size_t n = 0; n <= limit; ++n) {
      auto above = passes_.lower_bound(n);
      const bool is_beyond = above == passes_.end();
      if (is_beyond) --above;
      const auto below = is_beyond || above->first == n ? passes_.begin() : std::prev(above);
      const double slope = (above->second.Usual() - below->second.Usual()) /
                           static_cast<double>(std::max<size_t>(above->first - below->first, 1));
      const double gap = static_cast<double>(n) - static_cast<double>(above->first);
      // Some drafters do most of their work before their first token.
      costs.passes.push_back(above->second.Usual() +
                             gap * (is_beyond ? std::max(slope, 0.0) : slope) +
                             (n > 0 ? std::max(first - costs.step, 0.0) : 0));
    }
    return costs;
  }

 private:
  static constexpr size_t kTries = 5;

  // Keeps the latest few times, whose quartiles ignore a slow spell or a prompt in the batch.
  class Recent {
   public:
    void Add(double seconds) {
      if (values_.size() == 2 * kTries - 1) values_.pop_front();
      values_.push_back(seconds);
    }
    bool empty() const { return values_.empty(); }
    // Other work only ever adds time, so the lower quartile of a few is steadier than their median.
    double Usual() const { return Quartile(1); }
    double Quartile(size_t which) const {
      std::vector sorted(values_.begin(), values_.end());
      std::ranges::sort(sorted);
      return sorted.empty() ? 0 : sorted[(sorted.size() - 1) * which / 4];
    }

   private:
    std::deque<double> values_;
  };

  std::map<size_t, Recent> passes_;
  Recent plain_;
  Recent first_step_;
  Recent later_step_;
  size_t rounds_ = 0;
  bool is_ready_ = false;
};

}  // namespace kbt::preload

#endif  // KBT_SAMPLER_LLAMA_PRELOAD_DRAFT_COSTS_H_
