// The numbers of break_loops, which docs/options.md states and //bench/loops measures.

#ifndef KBT_SAMPLER_INTERNAL_RULES_LOOP_RULE_H_
#define KBT_SAMPLER_INTERNAL_RULES_LOOP_RULE_H_

#include <algorithm>
#include <cstddef>
#include <set>
#include <vector>

#include "sampler/options.h"

namespace kbt::internal::loop {

// It is met if `least` of the last `window` tokens are of some kind.
struct Test {
  size_t window;
  size_t least;
};

// A token is old if it ends a run of kRun that the output already had. It is stale if the output
// had that run twice, and two thirds of the tokens since the latest copy are old, so a chorus is
// not stale after a new verse. A loop meets both tests. Shorter runs would flag people's JSON and
// tables, whose records differ in only a few tokens.
inline constexpr size_t kRun = 32;
inline constexpr Test kOld = {160, 160};
inline constexpr Test kStale = {128, 64};
constexpr bool IsMostlyOld(size_t old, size_t all) { return 3 * old >= 2 * all; }

// Or it meets this one, as a numbered line that repeats does. A token is periodic if the last three
// copies of its short run are evenly spaced, which records seldom are.
inline constexpr size_t kShortRun = 4;
inline constexpr Test kPeriodic = {256, 205};
inline constexpr size_t kLongestWindow = kPeriodic.window;

// Steering forbids long repeats, so a relapse shows only in short runs that came twice before.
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
