// Top-k, top-p and min-p each keep a prefix of the ranking. So in any order they keep a token by
// three tests on what ranks before it, and those are sums, which shards or a GPU's threads can add
// up.

#ifndef KBT_SAMPLER_INTERNAL_RULES_PREFIX_CUTS_H_
#define KBT_SAMPLER_INTERNAL_RULES_PREFIX_CUTS_H_

#include <cmath>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>

#include "sampler/internal/rules/rank.h"

namespace kbt {
struct Options;  // Its header needs Abseil, which nvcc is spared.
enum class Stage : uint8_t;
}  // namespace kbt

namespace kbt::internal {

struct PrefixCuts {
  // `stages` are those that are on, in order. Requires that CheckPrefixCuts passes.
  PrefixCuts(const Options& options, std::span<const Stage> stages);

  // Where min-p cuts, min_keep apart, in a row with this top.
  constexpr Entry MinPFloor(Entry top) const { return FloorAtGap(top.logit, min_p_gap); }

  // Each is the last place that something keeps.
  struct Ends {
    Entry before_top_p;   // The cuts that run before top-p: these are the tokens that it sees.
    Entry without_top_p;  // Top-k and min-p, wherever they run.
  };

  // `kth` is the token at rank top_k, and `spared` the one at rank min_keep, which min-p and top-p
  // keep whatever their rule. Either may be kLastRank if there is none.
  constexpr Ends EndsOf(Entry top, Entry kth, Entry spared) const {
    constexpr Entry kNoCut = kLastRank;
    const Entry by_top_k = keep_ties ? AfterAll(kth.logit) : kth;
    const Entry by_min_p = Later(MinPFloor(top), spared);
    return {
        Earlier(top_p_follows_top_k ? by_top_k : kNoCut, top_p_follows_min_p ? by_min_p : kNoCut),
        Earlier(by_top_k, by_min_p)};
  }

  double temperature = 1;  // Of the draw; 0 for greedy.
  size_t min_keep = 1;

  size_t top_k = 0;  // 0 if off.
  bool keep_ties = false;

  double min_p_gap = -INFINITY;  // From the top logit.

  double top_p = 1;
  double top_p_temperature = 0;  // 0 if off.
  bool top_p_follows_top_k = false;
  bool top_p_follows_min_p = false;

  constexpr bool has_min_p() const { return min_p_gap > -INFINITY; }
  constexpr bool has_top_p() const { return top_p_temperature > 0; }
};

// The prefix cuts that the stages start with. Later stages see only what these keep, so a lazy mask
// need not be asked about every token. Top-p counts only before another cut: alone, its end can
// hang on the weight of the whole tail.
std::optional<PrefixCuts> LeadingCuts(const Options& options, std::span<const Stage> stages,
                                      bool has_custom);

}  // namespace kbt::internal

#endif  // KBT_SAMPLER_INTERNAL_RULES_PREFIX_CUTS_H_
