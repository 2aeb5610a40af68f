// A sum that is partly made in float32 stays within the error that was asked for.

#include <algorithm>
#include <utility>

#include "sampler/internal/draw/plain_row.h"
#include "tests/support/testing.h"

namespace kbt::testing {
namespace {

using internal::Moments;
using internal::PlainRow;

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

// Equal logits round alike, so the errors of a flat tail add up. At some height it is all light.
Row PeaksOverAFlatTail(Dice& dice) {
  const double top = dice.Between(-100, 100);
  Row row(30'000, static_cast<float>(top - dice.Between(8, 32)));
  for (size_t i = 0; i < row.size(); i += 1000)
    row[i] = static_cast<float>(top - dice.Between(0, 2));
  return row;
}

TEST(Sums, StayWithinTheirError) {
  double worst_share = 0;
  for (uint64_t seed = 0; seed < Cases(150) && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    Dice dice(seed);
    const TypedRow typed =
        InAnyType(seed % 2 ? PeaksOverAFlatTail(dice)
                           : MakeRow(static_cast<Shape>(seed / 2 % kShapes), 30'000, dice),
                  dice);
    const double t = dice.Chance(0.8) ? dice.Between(0.3, 1.5) : dice.OneOf({1e-3, 0.05, 1e6});
    const Moments truth =
        TrueMoments(typed.logits(), PlainRow::Open(typed.logits())->top().logit, t);
    OnEveryTarget([&] {
      const PlainRow row = PlainRow::Open(typed.logits()).value();
      EXPECT_NEAR(row.LogZAt(t), truth.log_z, 3e-14);
      for (const double error : {1e-9, 2e-11}) {
        const Moments got = row.WeighAt(t, error);
        EXPECT_NEAR(got.log_z, truth.log_z, error);
        EXPECT_NEAR(got.mean, truth.mean, 57 * error);
        EXPECT_NEAR(got.variance, truth.variance, 5000 * error);
        worst_share = std::max(worst_share, std::abs(got.log_z - truth.log_z) / error);
      }
    });
  }
  EXPECT_GT(worst_share, 1e-3);  // Or float32 was hardly tried.
}

TEST(Sums, LogprobsOfRealRowsAreWithinOneBillionth) {
  for (const Row& row : RealRows()) {
    const float top = std::ranges::max(row);
    for (const double t : {0.4, 0.7, 1.0}) {
      const double log_z = TrueMoments(row, top, t).log_z;
      OnEveryTarget([&] {
        Logprobs got;
        ASSERT_THAT(Make({.temperature = t}).Peek(row, {}, {Scale::kTempered, 1}, got), IsOk());
        EXPECT_NEAR(got.top[0].logprob, -log_z, 1e-9);
      });
    }
  }
}

}  // namespace
}  // namespace kbt::testing
