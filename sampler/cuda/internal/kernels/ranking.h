// Finds the token at a given rank, or at a given share of the weight, without a sort.

#ifndef KBT_SAMPLER_CUDA_INTERNAL_KERNELS_RANKING_H_
#define KBT_SAMPLER_CUDA_INTERNAL_KERNELS_RANKING_H_

#include <cmath>

#include "sampler/cuda/internal/kernels/mass.h"

namespace kbt::internal::gpu {

// In shared memory.
template <class Team>
class Ranking {
 public:
  // From 1. If there are fewer tokens, a place after them all.
  KBT_DEVICE Entry Nth(Row<Team>& row, size_t rank) {
    if (rank <= 1) return row.top();
    // If that many blocks have their best token through the floor, the answer is no later.
    Entry floor = LastRank();
    if (rank <= static_cast<size_t>(row.reader().blocks()))
      floor = Select(row, Among::kBestOfBlocks, floor, rank, {});
    row.List(floor);
    return Select(row, Among::kTokens, floor, rank, {});
  }

  // The last token that top-p keeps, of those through `last`.
  KBT_DEVICE Entry NucleusEnd(Row<Team>& row, Entry last, double temperature, double share) {
    const double z = ExactMass(row, last, temperature);
    const Entry floor = Earlier(last, FloorOfTail(row.top().logit, temperature, log(z),
                                                  1 - JustUnder(share), row.reader().size()));
    row.List(floor);
    constexpr double kWhole = 0x1p62;
    const auto target = static_cast<uint64_t>(fmax(NucleusWeight(share, kWhole), 1.0));
    return Select(row, Among::kTokens, floor, target, {temperature, kWhole / z});
  }

 private:
  static constexpr int kBuckets = Team::kThreads;

  enum class Among : uint8_t { kTokens, kBestOfBlocks };

  // Weights as integers, which add up the same in any order. By default each token weighs 1.
  struct Scales {
    double temperature = 0;
    double unit = 0;

    KBT_DEVICE uint64_t Weigh(Entry token, Entry top) const {
      if (temperature == 0) return 1;
      // NOLINTNEXTLINE(bugprone-incorrect-roundings): a weight is never negative.
      return static_cast<uint64_t>(WeightOf(token.logit, top.logit, temperature) * unit + 0.5);
    }
  };

  // Consecutive ranks in equal steps of the logit, or of the id if all the logits are equal. The
  // first token falls in the first bucket, and the last in the last.
  struct Buckets {
    Entry first;
    Entry last;
    double density = 0;

    KBT_DEVICE bool Contain(Entry token) const {
      return !RanksBefore(token, first) && !RanksBefore(last, token);
    }
    KBT_DEVICE double Distance(Entry token) const {
      return first.logit == last.logit ? token.id - first.id
                                       : static_cast<double>(first.logit) - token.logit;
    }
    KBT_DEVICE int Of(Entry token) const { return static_cast<int>(Distance(token) * density); }
  };

  struct Finalist {
    Entry token;
    uint64_t weight;
  };

  // The first token at which the weights add up to `target`, or else `last`. A histogram narrows
  // the search to one bucket, again and again, until the few tokens left can be compared in pairs.
  KBT_DEVICE_CALL Entry Select(Row<Team>& row, Among among, const Entry last, uint64_t target,
                               Scales scales) {
    Buckets buckets = {row.top(), last};
    const auto for_each = [&](auto visit) {
      const auto within = [&](Entry token) {
        if (buckets.Contain(token)) visit(token);
      };
      if (among == Among::kTokens) return row.ForEach(buckets.last, within);
      row.ForEachSummary([&](int, const Summary& summary) { within(summary.best); });
    };
    for (int chosen = 0;;) {
      finalists_.Clear();
      Range found = {LastRank(), row.top()};
      for_each([&](Entry token) {
        if (buckets.Of(token) != chosen) return;
        found = {Earlier(found.first, token), Later(found.last, token)};
        finalists_.Push({token, 0});
      });
      found = Team::Reduce(found, [](const Range& a, const Range& b) {
        return Range{Earlier(a.first, b.first), Later(a.last, b.last)};
      });
      if (finalists_.size <= finalists_.kCapacity) break;

      buckets = {found.first, found.last};
      buckets.density = (kBuckets - 0.5) / buckets.Distance(found.last);
      histogram_[Team::thread()] = 0;
      Team::Sync();
      for_each([&](Entry token) {
        Team::Add(histogram_[buckets.Of(token)], scales.Weigh(token, row.top()));
      });
      Team::Sync();
      const uint64_t mine = histogram_[Team::thread()];
      uint64_t total = 0;
      const uint64_t before = Team::ExclusiveSum(mine, total);
      if (total < target) return last;
      if (before < target && target <= before + mine) choice_ = {Team::thread(), before};
      Team::Sync();
      chosen = choice_.bucket;
      target -= choice_.before;
    }
    return SelectFinalist(row.top(), last, target, scales);
  }

  KBT_DEVICE Entry SelectFinalist(Entry top, Entry last, uint64_t target, Scales scales) {
    Finalist* mine = Team::thread() < finalists_.size ? finalists_.items + Team::thread() : nullptr;
    if (mine) mine->weight = scales.Weigh(mine->token, top);
    Team::Sync();
    if (mine) {
      const Entry token = mine->token;
      uint64_t through = 0;
      for (int i = 0; i < finalists_.size; ++i) {
        const Finalist other = finalists_.items[i];
        through += RanksBefore(token, other.token) ? 0 : other.weight;
      }
      if (through >= target) last = token;
    }
    return Team::Reduce(last, [](Entry a, Entry b) { return Earlier(a, b); });
  }

  uint64_t histogram_[kBuckets];
  struct {
    int bucket;
    uint64_t before;
  } choice_;
  Queue<Team, Finalist, Team::kThreads / 2> finalists_;
};

}  // namespace kbt::internal::gpu

#endif  // KBT_SAMPLER_CUDA_INTERNAL_KERNELS_RANKING_H_
