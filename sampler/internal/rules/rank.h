// How tokens are ranked and weighed. The reference and the fast path share these definitions.

#ifndef KBT_SAMPLER_INTERNAL_RULES_RANK_H_
#define KBT_SAMPLER_INTERNAL_RULES_RANK_H_

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <limits>

#include "sampler/internal/base/portable.h"
#include "sampler/logits.h"

#if defined(__FAST_MATH__) || (defined(__FINITE_MATH_ONLY__) && __FINITE_MATH_ONLY__)
#error "kbt relies on NaN, infinity and exact rounding: build it without -ffast-math"
#endif

namespace kbt::internal {

inline constexpr float kDead = -std::numeric_limits<float>::infinity();

// An option as a size, which may have only 32 bits. No row or history comes near the cap.
constexpr size_t AsCount(int64_t option) {
  return static_cast<size_t>(std::min<int64_t>(option, 1 << 30));
}

// Between these temperatures no level, nor its square, overflows.
inline constexpr double kColdest = 1e-100;
inline constexpr double kHottest = 1e100;

// A value this near to its threshold, relatively, counts as equal to it. Exact ties, such as
// 11 of 20 equal tokens against 0.55, then do not hang on rounding. It is 1e-10 with 0.04 % to
// spare, or round numbers could land on its own edge: a gap of 1 does at a temperature of 1e10.
inline constexpr double kTolerance = 0x1.b8p-34;
constexpr double JustUnder(double threshold) { return threshold * (1 - kTolerance); }
constexpr double JustOver(double threshold) { return threshold * (1 + kTolerance); }

// A token with its logit, or a place in the ranking between tokens.
struct Entry {
  float logit;
  Token id;
};

constexpr bool RanksBefore(Entry a, Entry b) {
  return a.logit > b.logit || (a.logit == b.logit && a.id < b.id);
}
constexpr Entry Earlier(Entry a, Entry b) { return RanksBefore(b, a) ? b : a; }
constexpr Entry Later(Entry a, Entry b) { return RanksBefore(a, b) ? b : a; }

// The places just before, and just after, all the tokens that have this logit.
constexpr Entry BeforeAll(float logit) { return {logit, -1}; }
constexpr Entry AfterAll(float logit) { return {logit, std::numeric_limits<Token>::max()}; }
inline constexpr Entry kLastRank = AfterAll(std::numeric_limits<float>::lowest());

constexpr Entry JustBefore(Entry token) { return {token.logit, token.id - 1}; }

// The place after the last logit that is within this gap, which is not positive, of the top.
constexpr Entry FloorAtGap(float top, double gap) {
  const double floor = std::clamp<double>(top + gap, std::numeric_limits<float>::lowest(), top);
  const auto nearest = static_cast<float>(floor);
  return nearest < floor ? BeforeAll(nearest) : AfterAll(nearest);
}

// A token with its level plus its Gumbel noise.
struct Scored {
  double score = -std::numeric_limits<double>::infinity();
  Entry token = AfterAll(kDead);
};

// The higher score wins, and of equal scores the earlier rank.
constexpr Scored Better(Scored a, Scored b) {
  return b.score > a.score || (b.score == a.score && RanksBefore(b.token, a.token)) ? b : a;
}

// Consecutive ranks, both ends included.
struct Range {
  Entry first;
  Entry last = kLastRank;

  bool Contains(Entry entry) const {
    return !RanksBefore(entry, first) && !RanksBefore(last, entry);
  }
  Range Through(Entry end) const { return {first, Earlier(last, end)}; }
  bool HasFloor() const { return RanksBefore(last, kLastRank); }

  // A range with the same weight. Sums are quicker with no floor, so it lacks one that cuts none.
  Range ForWeighing(double temperature) const;
};

// A level is (logit - top) / T, and its exponential is a weight. Subtracting first keeps the
// quotient finite.
constexpr double Level(float logit, float top, double temperature) {
  return (static_cast<double>(logit) - top) / temperature;
}

// Below this level a weight is 0. Subnormal weights would depend on the host's flush-to-zero mode.
inline constexpr double kLowestLevel = -700;
KBT_PORTABLE inline double Weight(double level) {
  return level < kLowestLevel ? 0 : std::exp(level);
}

inline Range Range::ForWeighing(double temperature) const {
  return Level(last.logit, first.logit, temperature) < kLowestLevel ? Range{first} : *this;
}

// Top-p keeps a token if the weight ranked before it is under this, where the tokens that it sees
// weigh `z`.
constexpr double NucleusWeight(double top_p, double z) { return JustUnder(top_p) * z; }

// A place after which `count` tokens or fewer weigh less than `share` of Z in all, since each of
// them weighs less than share * Z / count.
KBT_PORTABLE inline Entry FloorOfTail(float top, double temperature, double log_z, double share,
                                      size_t count) {
  return FloorAtGap(top, temperature * (log_z + std::log(share / static_cast<double>(count))));
}

// Float32 holds 1 / T, and a gap that overflows weighs nothing, only between these.
inline constexpr double kRoughColdest = 1e-30;
inline constexpr double kRoughHottest = 1e30;

// Of the levels of some candidates, under their own softmax.
struct Moments {
  double log_z = 0;
  double mean = 0;
  double variance = 0;
  double error = 0;  // A bound on that of log_z, if these are estimates.

  double entropy() const { return log_z - mean; }
  double mean_error() const { return error * (5 - 2 * mean); }
  double entropy_error() const { return error + mean_error(); }
};

}  // namespace kbt::internal

#endif  // KBT_SAMPLER_INTERNAL_RULES_RANK_H_
