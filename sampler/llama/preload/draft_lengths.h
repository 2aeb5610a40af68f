// Where a slot's draft gets its length: from the measured costs, or from a round of trials that
// measures them.
//
// Logits differ in their last bits with the size of a pass, so a seeded or greedy request must get
// the same draft lengths each time. If it is alone in its batch, it therefore plans from the first
// costs that were measured, which never change. If it came while those were still being measured,
// its prompt is remembered, and that prompt gets the same trial lengths whenever it comes again.

#ifndef KBT_SAMPLER_LLAMA_PRELOAD_DRAFT_LENGTHS_H_
#define KBT_SAMPLER_LLAMA_PRELOAD_DRAFT_LENGTHS_H_

#include <cstdint>
#include <map>
#include <optional>
#include <variant>

#include "sampler/llama/preload/draft_costs.h"

namespace kbt::preload {

class DraftLengths {
 public:
  struct Request {
    std::optional<uint64_t> repeatable;  // The digest of its prompt, if it is seeded or greedy.
    size_t round = 0;
    size_t limit = 32;    // Until its drafter shows a lower one.
    size_t shortest = 1;  // Until its drafter throws a draft of that length away.
  };

  // A length to try, or the costs to plan with.
  std::variant<size_t, DraftCosts> For(const Request& request, size_t slots) {
    const size_t lengths = std::min(request.limit, MeasuredCosts::kLongestTried) + 1;
    const auto trial = [&](size_t turn) { return lengths - 1 - turn % lengths; };
    if (request.repeatable && slots == 1) {
      if (!frozen_ && trials_.size() < kMostPrompts) {
        size_t& trials = trials_[*request.repeatable];
        trials = std::max(trials, request.round + 1);
      }
      const auto earlier = trials_.find(*request.repeatable);
      if (!frozen_ || (earlier != trials_.end() && request.round < earlier->second))
        return trial(request.round);
      return CostsFor(request, *frozen_);
    }
    const auto& [costs, rounds] = live_[slots];
    if (!costs.is_ready()) return trial(rounds);
    // Retry each length now and then, or one that was once measured as slow would never be used
    // again.
    if (rounds % kRoundsBetweenTrials == 0) return trial(rounds / kRoundsBetweenTrials);
    return CostsFor(request, costs);
  }

  // Returns the costs so far.
  const MeasuredCosts& Add(const RoundTimes& round, size_t slots, size_t limit) {
    auto& [costs, rounds] = live_[slots];
    costs.Add(round, limit);
    ++rounds;
    if (slots == 1 && !frozen_ && costs.is_ready()) frozen_ = costs;
    return costs;
  }

 private:
  // A draft that is thrown away costs a pass and gains nothing, so no plan may choose its length.
  static DraftCosts CostsFor(const Request& request, const MeasuredCosts& measured) {
    DraftCosts costs = measured.UpTo(request.limit);
    for (size_t n = 1; n < std::min(request.shortest, costs.passes.size()); ++n)
      costs.passes[n] *= 1000;
    return costs;
  }

  static constexpr size_t kRoundsBetweenTrials = 32;
  static constexpr size_t kMostPrompts = 1 << 20;

  struct Live {
    MeasuredCosts costs;
    size_t rounds = 0;
  };
  std::map<size_t, Live> live_;  // By the number of slots.
  std::optional<MeasuredCosts> frozen_;
  std::map<uint64_t, size_t> trials_;  // How many rounds of each prompt were trials.
};

}  // namespace kbt::preload

#endif  // KBT_SAMPLER_LLAMA_PRELOAD_DRAFT_LENGTHS_H_
