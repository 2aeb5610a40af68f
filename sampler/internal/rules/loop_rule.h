// The numbers of break_loops, which docs/options.md states and //bench/loops measures.

#ifndef KBT_SAMPLER_INTERNAL_RULES_LOOP_RULE_H_
#define KBT_SAMPLER_INTERNAL_RULES_LOOP_RULE_H_

#include <algorithm>
#include <cstddef>
#include <set>
#include <vector>

#include "sampler/options.h"

namespace kbt::internal::loop {

// It is met if `least` of the last `window` tokens are stale.
struct Test {
  size_t window;
  size_t least;
};

// A token is stale if it ends a run of kRun that the output already had twice, and if two thirds
// of the tokens since the latest copy end a run that it had at all. So a chorus is not stale after
// a new verse. The longer test finds near-repeats; a lower share would also flag people's logs.
inline constexpr size_t kRun = 8;
inline constexpr Test kTests[] = {{128, 116}, {256, 205}};
inline constexpr size_t kLongestWindow = kTests[1].window;
constexpr bool IsMostlyOld(size_t old, size_t all) { return 3 * old >= 2 * all; }

// Steering forbids long repeats, so a relapse is a near-copy, and shows only in shorter runs.
inline constexpr size_t kShortRun = 4;
inline constexpr Test kRelapse = {128, 32};

// Steering is DRY at 0.8 with no breakers, over this much of the output. Its penalty stops growing
// at 660, well short of a finite mask.
inline constexpr size_t kSteeringWindow = 4096;
inline constexpr size_t kShortestSteered = 2;
constexpr float Penalty(size_t length) {
  float penalty = 0.8f;
  for (size_t i = kShortestSteered; i < std::min<size_t>(length, 14); ++i) penalty *= 1.75f;
  return penalty;
}

// A token that closes a block or ends the turn is raised by this. Unlike a mask, a finite bias
// loses to every ban and grammar, and so can fail no draw.
inline constexpr float kLift = 1000;

// The tokens that may end a looping turn, by rising id. In engines' APIs, a bias of -100 is a ban.
inline std::vector<Token> EndsOfTurn(const Options& o) {
  if (!o.loops_may_end_turn) return {};
  std::set<Token> ends(o.eos_token_ids.begin(), o.eos_token_ids.end());
  for (const auto [id, bias] : o.logit_bias) {
    if (bias <= -100) ends.erase(id);
  }
  return {ends.begin(), ends.end()};
}

}  // namespace kbt::internal::loop

#endif  // KBT_SAMPLER_INTERNAL_RULES_LOOP_RULE_H_
