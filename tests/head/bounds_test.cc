// A bound at a margin of m deviations fails no more often than a Gaussian exceeds m.

#include <set>

#include "tests/head/heads.h"

namespace kbt::testing {
namespace {

constexpr size_t kRows = 8000;

// The bounds that failed, and how many a Gaussian error would fail.
struct Failures {
  double found;
  double gaussian;

  // A token's two bounds fail together, and rows may be alike: allow for 4 times the variance.
  bool AreFewEnough() const { return found <= 1.05 * gaussian + 4 * std::sqrt(4 * gaussian) + 1; }
};

Failures CountFailures(Kind kind, size_t width, float margin, uint64_t steps) {
  Dice dice(width + static_cast<size_t>(kind));
  const Row weights = MakeWeights(kind, kRows, width, dice);
  // Copies of a row fail as one, so all but the first get a logit of -inf, which is under any
  // bound.
  std::set<Row> distinct;
  Row bias(kRows);
  for (size_t i = 0; i < kRows; ++i) {
    const float* const row = &weights[i * width];
    if (!distinct.emplace(row, row + width).second) bias[i] = -kInf;
  }
  const Head head = MakeHead(weights, width, {.bias = bias, .margin = margin});
  Sampler sampler = Make({.temperature = 0});
  for (uint64_t i = 0; i < steps; ++i)
    EXPECT_THAT(head.Peek(sampler, MakeState(width, dice), {.checks = true}), IsOk());
  EXPECT_EQ(head.counts().checked, steps);
  return {static_cast<double>(head.counts().failed_bounds),
          static_cast<double>(distinct.size() * steps) * std::erfc(margin / std::sqrt(2.0))};
}

TEST(Bounds, FailNoMoreOftenThanAGaussianOutToFiveDeviations) {
  Failures all_at_five = {};
  for (size_t kind = 0; kind < kKinds; ++kind) {
    const size_t width = std::array{64, 77, 130, 191}[kind % 4];
    for (const auto& [margin, steps] : {std::pair(2.f, 50), {3.f, 100}, {4.f, 200}, {5.f, 1000}}) {
      const Failures failures = CountFailures(static_cast<Kind>(kind), width, margin, Cases(steps));
      EXPECT_TRUE(failures.AreFewEnough()) << "kind " << kind << " at " << margin << ": "
                                           << failures.found << " for " << failures.gaussian;
      if (margin == 5)
        all_at_five.found += failures.found, all_at_five.gaussian += failures.gaussian;
    }
  }
  EXPECT_TRUE(all_at_five.AreFewEnough()) << all_at_five.found << " for " << all_at_five.gaussian;
}

// So the deviation is the true one, and not a safe guess that costs speed.
TEST(Bounds, FailNearlyAsOftenAsAGaussianOnEveryTarget) {
  OnEveryTarget([] {
    for (const float margin : {1.f, 2.f}) {
      const Failures failures = CountFailures(Kind::kSkewed, 192, margin, 20);
      EXPECT_TRUE(failures.AreFewEnough());
      EXPECT_GT(failures.found, 0.7 * failures.gaussian);
    }
  });
}

TEST(Bounds, HoldAtTheLargestWidthThatOneRunSumsAndBeyond) {
  for (const size_t width : {2048, 2049}) {
    Dice dice(width);
    const Row weights = MakeWeights(Kind::kSkewed, 130, width, dice);
    const Head head = MakeHead(weights, width);
    Sampler sampler = Make({.temperature = 0});
    OnEveryTarget(
        [&] { EXPECT_THAT(head.Peek(sampler, MakeState(width, dice), {.checks = true}), IsOk()); });
    EXPECT_GT(head.counts().checked, 0);
    EXPECT_EQ(head.counts().failed_bounds, 0);
  }
}

}  // namespace
}  // namespace kbt::testing
