// The Gumbel-max draw, by a team. A token's score is its level minus the logarithm of its clock.
// Bounds rule out most blocks and tokens, float32 scores the rest, and a close call is decided as
// the reference decides it.

#ifndef KBT_SAMPLER_CUDA_INTERNAL_KERNELS_RACE_H_
#define KBT_SAMPLER_CUDA_INTERNAL_KERNELS_RACE_H_

#include <cmath>

#include "sampler/cuda/internal/kernels/row.h"

namespace kbt::internal::gpu {

template <class Team>
class Race {
 public:
  // Among the tokens through `last`.
  KBT_DEVICE_CALL static Entry Winner(Row<Team>& row, Entry last, const Request& request,
                                      uint64_t digest) {
    if (!RanksBefore(row.top(), last)) return row.top();
    return Race(row, {request.seed, request.sequence, digest}, request.cuts.temperature).Run(last);
  }

 private:
  KBT_DEVICE Race(Row<Team>& row, const Clocks& clocks, double temperature)
      : row_(row),
        clocks_(clocks),
        temperature_(temperature),
        inverse_temperature_(1 / temperature) {}

  KBT_DEVICE Entry Run(Entry last) const {
    const float bar = row_.IsListed(last) ? -INFINITY : Bar(last);
    Standings standings;
    ForEachContender(last, bar,
                     [&](Entry token) { standings = standings.With({RoughScore(token), token}); });
    standings = Team::Reduce(standings, [](Standings a, Standings b) { return a.With(b); });
    if (standings.best - standings.second > kMargin) return standings.token;
    return ExactWinner(last, standings.best);
  }

  // Over twice the error of a rough score that could win. A clock lies between 2^-61 and 37, so
  // such a level is above -46, and no term is larger than that: each of a few roundings costs 4e-6,
  // and Log 1.2e-5. The clock is off by 2e-5 of itself. That is under 6e-5 in all.
  static constexpr float kMargin = 2.5e-4f;

  // The two highest rough scores, and the token with the highest.
  struct Standings {
    float best = -INFINITY;
    Entry token = {};
    float second = -INFINITY;

    KBT_DEVICE Standings With(Standings other) const {
      return {fmaxf(best, other.best), other.best > best ? other.token : token,
              fmaxf(fminf(best, other.best), fmaxf(second, other.second))};
    }
  };

  // Exp1 within 2e-5 of itself. Near 1, Log is off by 4e-7 whatever its result, so there a series
  // serves; and 1 - Unit(word) is Unit(~word), which keeps its precision near 0.
  KBT_DEVICE static float RoughExp1(uint64_t word) {
    const bool is_small = word >> 59 == 0;
    const float u = (static_cast<float>((is_small ? word : ~word) >> 12) + 0.5f) * 0x1p-52f;
    return is_small ? u + u * u * (0.5f + u * (1.0f / 3)) : -Team::Log(u);
  }

  KBT_DEVICE float RoughScore(Entry token) const {
    const auto id = static_cast<uint32_t>(token.id);
    const uint64_t word = clocks_.BlockWord(id / kBlock);
    const float clock = RoughExp1(word) / kBlock +
                        (id % kBlock == word % kBlock ? 0 : RoughExp1(clocks_.TokenWord(id)));
    const double gap = static_cast<double>(token.logit) - row_.top().logit;
    return static_cast<float>(gap * inverse_temperature_) - Team::Log(clock);
  }

  // No token of a block has a smaller clock than the block's least, so one whose logit is below
  // this cannot reach the bar. Rounding is monotonic, so it takes no logit to the wrong side.
  KBT_DEVICE float Floor(uint64_t block_word, float bar) const {
    const float level = bar - kMargin + Team::Log(RoughExp1(block_word) / kBlock);
    return static_cast<float>(row_.top().logit + level * temperature_);
  }

  // The rough score of some token through `last`, and so one that the winner reaches. The tokens
  // tried are each block's best, and then the one with its least clock, which takes a load.
  KBT_DEVICE float Bar(Entry last) const {
    const auto highest = [](float a, float b) { return fmaxf(a, b); };
    float bar = -INFINITY;
    row_.ForEachSummary([&](int, const Summary& summary) {
      if (!RanksBefore(last, summary.best)) bar = fmaxf(bar, RoughScore(summary.best));
    });
    bar = Team::Reduce(bar, highest);
    row_.ForEachSummary([&](int block, const Summary& summary) {
      const uint64_t word = clocks_.BlockWord(block);
      if (RanksBefore(last, summary.best) || summary.best.logit < Floor(word, bar)) return;
      row_.reader().Prefetch(block);
      const Token id = StripStart(block, 0) + static_cast<Token>(word % kBlock);
      const Entry token = {row_.reader().At(id), id};
      if (!RanksBefore(last, token)) bar = fmaxf(bar, RoughScore(token));
    });
    return Team::Reduce(bar, highest);
  }

  template <class Visit>
  KBT_DEVICE void ForEachContender(Entry last, float bar, Visit visit) const {
    row_.ForEach(last, [&](int block) { return Floor(clocks_.BlockWord(block), bar); }, visit);
  }

  KBT_DEVICE Entry ExactWinner(Entry last, float bar) const {
    Scored leader = {-INFINITY, LastRank()};
    ForEachContender(last, bar, [&](Entry token) {
      leader = Better(leader, {Score(clocks_, token, row_.top().logit, temperature_), token});
    });
    return Team::Reduce(leader, [](Scored a, Scored b) { return Better(a, b); }).token;
  }

  struct Scored {
    double score;
    Entry token;
  };

  KBT_DEVICE static Scored Better(Scored a, Scored b) {
    return b.score > a.score || (b.score == a.score && RanksBefore(b.token, a.token)) ? b : a;
  }

  KBT_DEVICE_CALL static double Score(Clocks clocks, Entry token, float top, double temperature) {
    return clocks.Score(token.id, Level(token.logit, top, temperature));
  }

  Row<Team>& row_;
  const Clocks clocks_;
  const double temperature_;
  const double inverse_temperature_;
};

}  // namespace kbt::internal::gpu

#endif  // KBT_SAMPLER_CUDA_INTERNAL_KERNELS_RACE_H_
