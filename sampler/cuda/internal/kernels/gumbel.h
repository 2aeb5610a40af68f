// The Gumbel-max draw, by a team. A token's score is its level minus the logarithm of its variate.
// Bounds rule out most blocks and tokens, float32 scores the rest, and a close call is decided as
// the reference decides it.

#ifndef KBT_SAMPLER_CUDA_INTERNAL_KERNELS_GUMBEL_H_
#define KBT_SAMPLER_CUDA_INTERNAL_KERNELS_GUMBEL_H_

#include <cmath>

#include "sampler/cuda/internal/kernels/row.h"

namespace kbt::internal::gpu {

template <class Team>
class GumbelArgmax {
 public:
  // Among the tokens through `last`.
  KBT_DEVICE_CALL static Entry Winner(Row<Team>& row, Entry last, const Request& request,
                                      uint64_t digest) {
    if (!RanksBefore(row.top(), last)) return row.top();
    return GumbelArgmax(row, {request.seed, request.sequence, digest}, request.cuts.temperature)
        .Run(last);
  }

 private:
  KBT_DEVICE GumbelArgmax(Row<Team>& row, const Noise& noise, double temperature)
      : row_(row),
        noise_(noise),
        temperature_(temperature),
        inverse_temperature_(1 / temperature) {}

  KBT_DEVICE Entry Run(Entry last) const {
    const float threshold = row_.IsListed(last) ? -INFINITY : Threshold(last);
    TopTwo top_two;
    ForEachContender(last, threshold,
                     [&](Entry token) { top_two = top_two.With({RoughScore(token), token}); });
    top_two = Team::Reduce(top_two, [](TopTwo a, TopTwo b) { return a.With(b); });
    if (top_two.best - top_two.second > kMargin) return top_two.token;
    return ExactWinner(last, top_two.best);
  }

  // Over twice the error of a rough score that could win. A variate lies between 2^-61 and 37, so
  // such a level is above -46, and no term is larger than that: each of a few roundings costs 4e-6,
  // and Log 1.2e-5. The variate is off by 2e-5 of itself. That is under 6e-5 in all.
  static constexpr float kMargin = 2.5e-4f;

  // The two highest rough scores, and the token with the highest.
  struct TopTwo {
    float best = -INFINITY;
    Entry token = {};
    float second = -INFINITY;

    KBT_DEVICE TopTwo With(TopTwo other) const {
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
    const uint64_t word = noise_.BlockWord(id / kBlock);
    const float variate = RoughExp1(word) / kBlock +
                          (id % kBlock == word % kBlock ? 0 : RoughExp1(noise_.TokenWord(id)));
    const double gap = static_cast<double>(token.logit) - row_.top().logit;
    return static_cast<float>(gap * inverse_temperature_) - Team::Log(variate);
  }

  // No token of a block has a smaller variate than the block's least, so one whose logit is below
  // this cannot reach the threshold. Rounding is monotonic, so it takes no logit to the wrong side.
  KBT_DEVICE float Floor(uint64_t block_word, float threshold) const {
    const float level = threshold - kMargin + Team::Log(RoughExp1(block_word) / kBlock);
    return static_cast<float>(row_.top().logit + level * temperature_);
  }

  // The rough score of some token through `last`, and so one that the winner reaches. The tokens
  // tried are each block's best, and then the one with its least variate, which takes a load.
  KBT_DEVICE float Threshold(Entry last) const {
    const auto highest = [](float a, float b) { return fmaxf(a, b); };
    float threshold = -INFINITY;
    row_.ForEachSummary([&](int, const Summary& summary) {
      if (!RanksBefore(last, summary.best)) threshold = fmaxf(threshold, RoughScore(summary.best));
    });
    threshold = Team::Reduce(threshold, highest);
    row_.ForEachSummary([&](int block, const Summary& summary) {
      const uint64_t word = noise_.BlockWord(block);
      if (RanksBefore(last, summary.best) || summary.best.logit < Floor(word, threshold)) return;
      row_.reader().Prefetch(block);
      const Token id = StripStart(block, 0) + static_cast<Token>(word % kBlock);
      const Entry token = {row_.reader().At(id), id};
      if (!RanksBefore(last, token)) threshold = fmaxf(threshold, RoughScore(token));
    });
    return Team::Reduce(threshold, highest);
  }

  template <class Visit>
  KBT_DEVICE void ForEachContender(Entry last, float threshold, Visit visit) const {
    row_.ForEach(last, [&](int block) { return Floor(noise_.BlockWord(block), threshold); }, visit);
  }

  KBT_DEVICE Entry ExactWinner(Entry last, float threshold) const {
    Scored leader;
    ForEachContender(last, threshold, [&](Entry token) {
      leader = Better(leader, {Score(noise_, token, row_.top().logit, temperature_), token});
    });
    return Team::Reduce(leader, [](Scored a, Scored b) { return Better(a, b); }).token;
  }

  KBT_DEVICE_CALL static double Score(Noise noise, Entry token, float top, double temperature) {
    return noise.Score(token.id, Level(token.logit, top, temperature));
  }

  Row<Team>& row_;
  const Noise noise_;
  const double temperature_;
  const double inverse_temperature_;
};

}  // namespace kbt::internal::gpu

#endif  // KBT_SAMPLER_CUDA_INTERNAL_KERNELS_GUMBEL_H_
