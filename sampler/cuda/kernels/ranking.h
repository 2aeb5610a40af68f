// Questions about the ranking of one row, which a team answers together and without a sort. Every
// thread makes every call, and gets the same answer.

#ifndef KBT_SAMPLER_CUDA_KERNELS_RANKING_H_
#define KBT_SAMPLER_CUDA_KERNELS_RANKING_H_

#include <cmath>

#include "sampler/cuda/kernels/reader.h"

namespace kbt::internal::gpu {

// In shared memory: the first ranks, in any order, if they are few enough.
template <class Team>
struct ShortList {
  static constexpr int kCapacity = 8 * Team::kThreads;
  Entry tokens[kCapacity];
};

// A GPU cannot refer to the host's constant, only copy it.
constexpr Entry LastRank() {
  constexpr Entry kCopy = kLastRank;
  return kCopy;
}

template <class Team>
class Ranking {
 public:
  // Without summaries, every block is opened.
  KBT_DEVICE Ranking(Team& team, const Reader<Team>& reader, Summary* summaries,
                     ShortList<Team>& list, uint64_t salt)
      : team_(team), reader_(reader), summaries_(summaries), list_(list), salt_(salt) {
    Entry floor = LastRank();
    if (summaries) floor = EndOfBlock(First([&](auto visit) { ForEachTop(visit); }));
    top_ = First([&](auto visit) { ForEach(floor, visit); });
  }

  // Its logit is kDead if no token is alive, and +inf if one is bad.
  KBT_DEVICE Entry top() const { return top_; }
  KBT_DEVICE const Reader<Team>& reader() const { return reader_; }
  KBT_DEVICE Summary* summaries() const { return summaries_; }
  KBT_DEVICE bool IsListed(Entry last) const { return !RanksBefore(listed_through_, last); }

  // Visits this thread's share of the tokens through `last`.
  template <class Visit>
  KBT_DEVICE void ForEach(Entry last, Visit visit) const {
    const auto within = [&](Entry token) {
      if (!RanksBefore(last, token)) visit(token);
    };
    if (IsListed(last)) {
      for (int i = team_.thread(); i < listed_; i += Team::kThreads) within(list_.tokens[i]);
      return;
    }
    ForEachBlock([&](int block) { return !summaries_ || !RanksBefore(last, Head(block)); },
                 [&](int block) { reader_.ForEachIn(team_, block, within); });
  }

  // A thread tests a block, and a whole warp visits one that passes. Neighbours go to different
  // warps, since the best tokens crowd together.
  template <class Test, class Visit>
  KBT_DEVICE void ForEachBlock(Test passes, Visit visit) const {
    for (int first = team_.warp(); first < reader_.blocks(); first += Team::kThreads) {
      const int mine = first + team_.lane() * Team::kWarps;
      uint32_t lanes = team_.Ballot(mine < reader_.blocks() && passes(mine));
      for (; lanes != 0; lanes &= lanes - 1) visit(first + Team::LowestBit(lanes) * Team::kWarps);
    }
  }

  // No token of the block ranks before this place.
  KBT_DEVICE Entry Head(int block) const {
    return {summaries_[block].top, block * static_cast<Token>(kBlock)};
  }

  // From 1. If there are fewer tokens, a place after them all.
  KBT_DEVICE Entry Nth(size_t rank) {
    if (rank <= 1) return top_;
    const auto target = static_cast<double>(rank);
    const auto one = [](Entry) { return 1.0; };
    Entry floor = LastRank();
    if (rank <= static_cast<size_t>(reader_.blocks())) {  // That many tops are as many tokens.
      floor = EndOfBlock(Select(floor, target, one, [&](Entry, auto visit) { ForEachTop(visit); }));
    }
    return SelectToken(floor, target, one);
  }

  // The sum of the weights through `last`.
  KBT_DEVICE double Mass(Entry last, double temperature) const {
    double sum = 0;
    ForEach(last, [&](Entry token) { sum += WeightOf(token, temperature); });
    return Total(sum);
  }

  // From the summaries alone.
  KBT_DEVICE double RoughMass(double temperature) const {
    double sum = 0;
    for (int block = team_.thread(); block < reader_.blocks(); block += Team::kThreads)
      sum += summaries_[block].mass * WeightOf(Head(block), temperature);
    return Total(sum);
  }

  // The last token that top-p keeps, of a window that ends at `last`.
  KBT_DEVICE Entry NucleusEnd(Entry last, double temperature, double share) {
    const double z = Mass(last, temperature);
    // All the tokens below this hold less than the share that is cut.
    const double tail =
        (1 - JustUnder(share)) * z / (static_cast<double>(kBlock) * reader_.blocks());
    return SelectToken(Earlier(last, FloorAtGap(top_.logit, temperature * log(tail))),
                       JustUnder(share) * z,
                       [&](Entry token) { return WeightOf(token, temperature); });
  }

 private:
  KBT_DEVICE_CALL static double WeightOf(float logit, float top, double temperature) {
    return Weight(Level(logit, top, temperature));
  }
  KBT_DEVICE double WeightOf(Entry token, double temperature) const {
    return WeightOf(token.logit, top_.logit, temperature);
  }

  KBT_DEVICE double Total(double part) const {
    return team_.Reduce(part, [](double a, double b) { return a + b; });
  }

  template <class Each>
  KBT_DEVICE Entry First(Each each) const {
    Entry first = AfterAll(kDead);
    each([&](Entry token) { first = Earlier(first, token); });
    return team_.Reduce(first, [](Entry a, Entry b) { return Earlier(a, b); });
  }

  template <class Visit>
  KBT_DEVICE void ForEachTop(Visit visit) const {
    for (int block = team_.thread(); block < reader_.blocks(); block += Team::kThreads)
      visit(Head(block));
  }

  // Where a block's best token ranks at the latest.
  KBT_DEVICE static Entry EndOfBlock(Entry head) {
    return Earlier({head.logit, head.id | static_cast<Token>(kBlock - 1)}, LastRank());
  }

  // Copies the tokens through `last` to shared memory, if they fit.
  KBT_DEVICE void List(Entry last) {
    if (IsListed(last)) return;
    int count = 0;
    ForEach(last, [&](Entry) { ++count; });
    int total = 0;
    int next = team_.ExclusiveSum(count, total);
    if (total > ShortList<Team>::kCapacity) return;
    ForEach(last, [&](Entry token) { list_.tokens[next++] = token; });
    team_.Sync();
    listed_ = total;
    listed_through_ = last;
  }

  template <class Weigh>
  KBT_DEVICE Entry SelectToken(Entry last, double target, Weigh weigh) {
    List(last);
    return Select(last, target, weigh, [&](Entry end, auto visit) { ForEach(end, visit); });
  }

  // A token drawn by lot.
  struct Pick {
    uint32_t lot = 0;  // 0 for none.
    Entry token = {};

    KBT_DEVICE Pick Or(Pick other) const { return other.lot > lot ? other : *this; }
  };

  // The first token at which the weights add up to `target`, or else `last`. This is quickselect,
  // but nothing moves: a pass weighs what lies before the pivot, and picks a next one on each side.
  template <class Weigh, class Each>
  KBT_DEVICE Entry Select(Entry last, double target, Weigh weigh, Each each) const {
    struct Split {
      double weight = 0;
      Pick before;
      Pick after;
    };
    Entry passed = BeforeAll(top_.logit);
    for (Entry pivot = top_;;) {
      Split split;
      each(last, [&](Entry token) {
        if (!RanksBefore(passed, token) || RanksBefore(last, token)) return;
        const Pick pick = {static_cast<uint32_t>(Word(salt_, token.id) >> 32) | 1, token};
        if (RanksBefore(pivot, token)) {
          split.after = split.after.Or(pick);
          return;
        }
        split.weight += weigh(token);
        if (RanksBefore(token, pivot)) split.before = split.before.Or(pick);
      });
      split = team_.Reduce(split, [](const Split& a, const Split& b) {
        return Split{a.weight + b.weight, a.before.Or(b.before), a.after.Or(b.after)};
      });
      const bool reached = split.weight >= target;
      if (reached) {
        last = pivot;
      } else {
        passed = pivot;
        target -= split.weight;
      }
      const Pick next = reached ? split.before : split.after;
      if (next.lot == 0) return last;
      pivot = next.token;
    }
  }

  Team& team_;
  const Reader<Team> reader_;
  Summary* const summaries_;
  ShortList<Team>& list_;
  const uint64_t salt_;  // So that no row can make every pivot a bad one.
  Entry top_ = {};
  int listed_ = 0;
  Entry listed_through_ = BeforeAll(INFINITY);
};

}  // namespace kbt::internal::gpu

#endif  // KBT_SAMPLER_CUDA_KERNELS_RANKING_H_
