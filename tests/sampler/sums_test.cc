// A sum that is made in float32 stays within its bound.

#include <algorithm>
#include <utility>

#include "sampler/internal/draw/plain_row.h"
#include "sampler/internal/draw/workspace.h"
#include "tests/support/testing.h"

namespace kbt::testing {
namespace {

using internal::Moments;
using internal::PlainRow;
using internal::Sums;
using internal::Workspace;

Moments TrueMoments(Logits row, float top, double temperature) {
  long double sums[3] = {};
  for (size_t i = 0; i < row.size(); ++i) {
    const double level = (double{row[i]} - top) / temperature;
    if (level < -700) continue;
    long double term = std::exp(level);
    for (long double& sum : sums) sum += std::exchange(term, term * level);
  }
  const long double mean = sums[1] / sums[0];
  return {static_cast<double>(std::log(sums[0])), static_cast<double>(mean),
          static_cast<double>(sums[2] / sums[0] - mean * mean)};
}

// Equal logits round alike, so the errors of a flat tail add up.
Row PeaksOverAFlatTail(Dice& dice) {
  const double top = dice.Between(-100, 100);
  Row row(30'000, static_cast<float>(top - dice.Between(8, 32)));
  for (size_t i = 0; i < row.size(); i += 1000)
    row[i] = static_cast<float>(top - dice.Between(0, 2));
  return row;
}

// Errors in each block's top cost most where its other logits all lie about 4.3 levels lower.
Row WorstDepth(double temperature, Dice& dice) {
  const double top = dice.OneOf({0.0, 20.0, -130.0, 4e4 * temperature}) * dice.Between(0.5, 1);
  Row row(30'000, static_cast<float>(top - dice.Between(4, 5) * temperature));
  for (size_t i = 0; i < row.size(); i += 256) row[i] = static_cast<float>(top);
  return row;
}

TEST(Sums, StayWithinTheirError) {
  double worst_share = 0;
  for (uint64_t seed = 0; seed < Cases(200) && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    Dice dice(seed);
    const double t = dice.Chance(0.8) ? dice.Between(0.3, 1.5) : dice.OneOf({1e-3, 0.05, 1e6});
    const TypedRow typed =
        InAnyType(seed % 3 == 0   ? PeaksOverAFlatTail(dice)
                  : seed % 3 == 1 ? WorstDepth(t, dice)
                                  : MakeRow(static_cast<Shape>(seed / 3 % kShapes), 30'000, dice),
                  dice);
    if (!PlainRow::Open(typed.logits()).ok()) continue;  // It overflowed float16.
    const Moments truth =
        TrueMoments(typed.logits(), PlainRow::Open(typed.logits())->top().logit, t);
    OnEveryTarget([&] {
      Workspace space;
      const auto estimate = [&](Sums scanned, Sums kind) {
        EXPECT_THAT(space.OpenPlain(typed.logits(), 0, {scanned, t}), IsOk());
        return space.candidates.EstimateAt(kind, t);
      };
      const Moments got = estimate(Sums::kMean, Sums::kMean);
      EXPECT_NEAR(got.log_z, truth.log_z, got.error + 3e-14);
      EXPECT_NEAR(got.mean, truth.mean, got.mean_error() + 1e-12);
      if (got.error > 0)
        worst_share = std::max(worst_share, std::abs(got.log_z - truth.log_z) / got.error);
      for (const Sums scanned : {Sums::kNone, Sums::kSpread, Sums::kWeights, Sums::kVariance}) {
        EXPECT_EQ(estimate(scanned, Sums::kWeights).log_z, got.log_z);
        EXPECT_EQ(estimate(scanned, Sums::kMean).mean, got.mean);
      }
      EXPECT_NEAR(estimate(Sums::kNone, Sums::kVariance).variance, truth.variance, 1e-3);
      EXPECT_NEAR(space.candidates.LogZAt(t), truth.log_z, 3e-14);
      EXPECT_NEAR(space.candidates.WeighAt(t).variance, truth.variance, 1e-10);

      ASSERT_THAT(space.OpenPlain(typed.logits(), 0, {Sums::kSpread}), IsOk());
      const auto [least, most] = space.candidates.Deviation(/*is_exact=*/false);
      const double deviation = space.candidates.Deviation(/*is_exact=*/true).first;
      EXPECT_LE(least, deviation);
      EXPECT_GE(most, deviation);
    });
  }
  if (SimdTarget().starts_with("AVX")) {
    EXPECT_GT(worst_share, 0.1);  // Or float32 was hardly tried.
  }
}

TEST(Sums, LogprobsOfRealRowsAreWithinOneMillionth) {
  for (const Row& row : RealRows()) {
    const float top = std::ranges::max(row);
    for (const double t : {0.4, 0.7, 1.0}) {
      const double log_z = TrueMoments(row, top, t).log_z;
      OnEveryTarget([&] {
        Logprobs got;
        ASSERT_THAT(Make({.temperature = t}).Peek(row, {}, {Scale::kTempered, 1}, got), IsOk());
        EXPECT_NEAR(got.top[0].logprob, -log_z, 1e-6 * std::min(1.0, log_z));
      });
    }
  }
}

// Subtracting the favourite's weight from its block's sum would leave only rounding.
TEST(Sums, ABanOfAFavouriteLeavesNoTraceOfItsWeight) {
  Row row(2000, -30);
  row[700] = 0;
  const Options options = {.logit_bias = {{700, -kInf}}};
  OnEveryTarget([&] {
    Logprobs got;
    ASSERT_THAT(Make(options).Peek(row, {}, {Scale::kTempered}, got), IsOk());
    EXPECT_NEAR(got.logprob, -std::log(1999), 1e-6);
    ASSERT_THAT(Make(options).Peek(row, {}, {Scale::kRaw, 1}, got), IsOk());
    EXPECT_EQ(got.top[0].id, 700);
    EXPECT_NEAR(got.top[0].logprob / -std::exp(-30), 1999, 0.002);
  });
}

}  // namespace
}  // namespace kbt::testing
