// Sums of a row's weights: rough ones from the scan's summaries, and exact ones from its tokens.

#ifndef KBT_SAMPLER_CUDA_INTERNAL_KERNELS_MASS_H_
#define KBT_SAMPLER_CUDA_INTERNAL_KERNELS_MASS_H_

#include <cmath>
#include <functional>
#include <optional>

#include "sampler/cuda/internal/kernels/row.h"

namespace kbt::internal::gpu {

KBT_DEVICE_CALL inline double WeightOf(float logit, float top, double temperature) {
  return Weight(Level(logit, top, temperature));
}

// The weight through `last`, and through `middle`, which ranks no later.
struct Masses {
  double through_middle;
  double through_last;
};

// A sum of up to 2^24 weights in fixed point, so that it is the same in any order. Each is cut off
// at 2^-78, and a sum that has the top token is at least 1.
class FixedSum {
 public:
  KBT_DEVICE static FixedSum Of(double weight) {
    const double high = floor(weight * 0x1p39);
    FixedSum sum;
    sum.high_ = static_cast<uint64_t>(high);
    sum.low_ = static_cast<uint64_t>((weight * 0x1p39 - high) * 0x1p39);
    return sum;
  }
  KBT_DEVICE FixedSum operator+(FixedSum other) const {
    other.high_ += high_;
    other.low_ += low_;
    return other;
  }
  KBT_DEVICE double value() const {
    return static_cast<double>(high_) * 0x1p-39 + static_cast<double>(low_) * 0x1p-78;
  }

 private:
  uint64_t high_ = 0;
  uint64_t low_ = 0;
};

template <class Team>
KBT_DEVICE_CALL Masses ExactMasses(Row<Team>& row, Entry middle, Entry last, double temperature) {
  struct Sums {
    FixedSum middle;
    FixedSum last;
  } sums;
  row.ForEach(last, [&](Entry token) {
    const FixedSum weight = FixedSum::Of(WeightOf(token.logit, row.top().logit, temperature));
    sums.last = sums.last + weight;
    if (!RanksBefore(middle, token)) sums.middle = sums.middle + weight;
  });
  sums = Team::Reduce(sums, [](const Sums& a, const Sums& b) {
    return Sums{a.middle + b.middle, a.last + b.last};
  });
  return {sums.middle.value(), sums.last.value()};
}

template <class Team>
KBT_DEVICE double ExactMass(Row<Team>& row, Entry last, double temperature) {
  return ExactMasses(row, last, last, temperature).through_last;
}

// Whether the tokens before this one hold less than `share` of the whole row, unless float32
// cannot tell. `scale` is that of Summary::top_p_mass.
//
// A weight 2^-x has three roundings in x, and 2 ulp more from Exp2. Under the softmax the mean of x
// is at most the entropy, 24 bits, so those cost a sum 3.3e-6 of Z. Its dozen additions in float32
// cost 7e-7. The test has two such sums, or three for a lower bound, and the margin covers five.
template <class Team>
KBT_DEVICE_CALL std::optional<bool> RoughlyInNucleus(Row<Team>& row, Entry token, double share,
                                                     float scale) {
  constexpr double kMargin = 2e-5;
  struct Bounds {
    double z = 0;
    double least = 0;
    double most = 0;
  } sums;
  const auto weight = [&](float logit) { return Team::Exp2((logit - row.top().logit) * scale); };
  // Only a block whose best token ranks before this one has any that do. They weigh no more than
  // the block, no less than its best, and no less than the block without 255 tokens like this one.
  const float others = (kBlock - 1) * weight(token.logit);
  row.ForEachSummary([&](int, const Summary& summary) {
    const float best = weight(summary.best.logit);
    const float mass = best * summary.top_p_mass;
    sums.z += mass;
    if (!RanksBefore(summary.best, token)) return;
    sums.least += fmaxf(best, mass - others);
    sums.most += mass;
  });
  sums = Team::Reduce(sums, [](const Bounds& a, const Bounds& b) {
    return Bounds{a.z + b.z, a.least + b.least, a.most + b.most};
  });
  const double inside = (share - kMargin) * sums.z;
  const double outside = (share + kMargin) * sums.z;
  if (sums.most >= inside && sums.least <= outside)
    sums.least = sums.most = Team::Reduce(row.RoughMass(JustBefore(token), scale), std::plus());
  if (sums.most < inside) return true;
  if (sums.least > outside) return false;
  return std::nullopt;
}

// The logarithm of the sum that the scan made for a logprob, and the logit that it is relative to.
// That is +inf if the row has a bad one.
struct LogSum {
  float top;
  double log_z;
};

template <class Team>
KBT_DEVICE LogSum ScannedLogSum(const Row<Team>& row, float scale) {
  float top = kDead;
  row.ForEachSummary([&](int, const Summary& summary) { top = fmaxf(top, summary.logprob_top); });
  top = Team::Reduce(top, [](float a, float b) { return fmaxf(a, b); });
  double z = 0;
  row.ForEachSummary([&](int, const Summary& summary) {
    z += summary.logprob_mass * Team::Exp2((summary.logprob_top - top) * scale);
  });
  return {top, log(Team::Reduce(z, std::plus()))};
}

}  // namespace kbt::internal::gpu

#endif  // KBT_SAMPLER_CUDA_INTERNAL_KERNELS_MASS_H_
