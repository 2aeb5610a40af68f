// The long runs, for a release: tools/bazel run //tests/sampler:soak_test

#include <iostream>

#include "sampler/dialects.h"
#include "tests/reference/reference.h"
#include "tests/support/cases.h"
#include "tests/support/frequencies.h"
#include "tests/support/testing.h"

namespace kbt::testing {
namespace {

// The reference sorts, so most rows are short. One in 2,000 is as long as a real one.
Case AnyCase(Dice& dice) {
  size_t size = AwkwardSize(dice);
  if (size > 600 && dice.Chance(0.8)) size = 1 + dice.Below(600);
  if (dice.Chance(0.0005)) size = 16'000 + dice.Below(140'000);
  const Options stages = RandomStages(dice, dice.OneOf({0.05, 0.1, 0.2, 0.4}));
  if (dice.Chance(0.3)) return EditedCase(size, stages, dice);
  return {InAnyType(MakeRow(static_cast<Shape>(dice.Below(kShapes)), size, dice), dice), stages};
}

TEST(Soak, AHundredMillionDrawsAreTheReferences) {
  uint64_t draws = 0;
  uint64_t seed = uint64_t{1} << 32;  // Past the seeds of the quick tests.
  for (; draws < Cases(100'000'000) && !HasFailure(); ++seed) {
    Dice dice(seed);
    const Case c = AnyCase(dice);
    internal::Reference reference(c.options, c.prompt);
    Ids wanted;  // -1 stands for an error.
    while (wanted.size() < 16 && (wanted.empty() || wanted.back() >= 0)) {
      const auto step = reference.Sample(c.row.logits(), c.mask);
      wanted.push_back(step.ok() ? step->token : -1);
    }
    OnEveryTarget([&] {
      Sampler sampler = Make(c.options, c.prompt);
      for (const Token token : wanted) {
        ASSERT_EQ(sampler.Sample(c.row.logits(), c.mask).value_or(-1), token)
            << "case " << seed << ": " << ToJson(c.options);
        draws += token >= 0;
      }
    });
  }
  std::cout << draws << " draws in " << (seed & UINT32_MAX) << " cases, each on "
            << SimdTargets().size() << " targets\n";
}

// The probabilities fall evenly from 3e-2 to 1e-9, in an order that mixes them in every block.
TEST(Soak, ABillionDrawsFollowTheTail) {
  Row row(600);
  for (size_t rank = 0; rank < row.size(); ++rank)
    row[rank * 257 % row.size()] = -0.0285f * static_cast<float>(rank);
  const auto misfit = [&](const Options& options, uint64_t draws) {
    Sampler sampler = Make(options);
    uint64_t sequence = 0;
    return Misfit(Weights(row, 1), static_cast<int>(Cases(draws)), [&] {
      if (sampler.output().size() == 1'000'000) sampler = Make(options).Branch(++sequence);
      return sampler.Sample(row).value();
    });
  };
  const double exact = misfit({.seed = 1}, 1'000'000'000);
  EXPECT_LT(exact, 1);
  // The check notices the loss of a hundred thousandth of the mass, with a tenth of the draws.
  const double clipped = misfit({.min_p = 1e-5, .seed = 1}, 100'000'000);
  EXPECT_GT(clipped, 1);
  std::cout << "misfit " << exact << ", and " << clipped << " with the tail clipped\n";
}

}  // namespace
}  // namespace kbt::testing
