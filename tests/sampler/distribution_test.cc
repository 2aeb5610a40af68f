// The draws follow the distribution, tail included. Expected counts come from plain arithmetic
// here, not from kbt. A correct sampler fails each check for about one seed in a million.

#include "tests/support/frequencies.h"
#include "tests/support/rows.h"
#include "tests/support/testing.h"

namespace kbt::testing {
namespace {

Drawer From(const Options& options, const Row& row) {
  return [sampler = Make(options), row]() mutable { return sampler.Sample(row).value(); };
}

// One token with 99 % of the mass, and 9,999 that share the rest.
Row SpikeAndTail() {
  Row row(10'000, 0);
  row[4321] = std::log(99.0f * 9999);
  return row;
}

TEST(Distribution, HalvingTheTemperatureSquaresTheOdds) {
  EXPECT_LT(
      Misfit({1, 4, 9, 16}, 200'000, From({.temperature = 0.5, .seed = 1}, LogOf({1, 2, 3, 4}))),
      1);
}

TEST(Distribution, CutsRenormalise) {
  const Row row = LogOf({10, 50, 15, 25});
  EXPECT_LT(Misfit({0, 50, 15, 25}, 100'000, From({.top_p = 0.8, .seed = 2}, row)), 1);
  EXPECT_LT(Misfit({0, 50, 0, 25}, 100'000, From({.top_k = 2, .seed = 3}, row)), 1);
  EXPECT_LT(Misfit({0, 50, 15, 25}, 100'000, From({.min_p = 0.25, .seed = 4}, row)), 1);
}

TEST(Distribution, EveryPlaceInABlockIsEquallyLikely) {
  EXPECT_LT(Misfit(std::vector<double>(700, 1), 200'000, From({.seed = 5}, Row(700, -3))), 1);
}

TEST(Distribution, RealRow) {
  const Row& row = RealRows().back();
  EXPECT_LT(Misfit(Weights(row, 1.2), 100'000, From({.temperature = 1.2, .seed = 6}, row)), 1);
}

TEST(Distribution, LongThinTail) {
  EXPECT_LT(Misfit(Weights(SpikeAndTail(), 1), 300'000, From({.seed = 7}, SpikeAndTail())), 1);
}

TEST(Distribution, FirstTokensOfPromptsAndOfSequencesAreIndependent) {
  const Row row = LogOf({1, 2, 3, 4});
  Sampler sampler = Make({.seed = 8});
  Token next = 0;
  EXPECT_LT(
      Misfit({1, 2, 3, 4}, 50'000, [&] { return sampler.Branch(next++).Sample(row).value(); }), 1);
  Row long_row = row;
  long_row.resize(300, -kInf);
  next = 0;
  const auto after_new_prompt = [&] {
    ++next;
    return Make({.seed = 8}, {next / 300, next % 300}).Sample(long_row).value();
  };
  EXPECT_LT(Misfit({1, 2, 3, 4}, 50'000, after_new_prompt), 1);
}

TEST(Distribution, BiasedSamplersFail) {
  EXPECT_GT(
      Misfit({1, 4, 9, 16}, 200'000, From({.temperature = 0.52, .seed = 1}, LogOf({1, 2, 3, 4}))),
      1);
  // Each of these loses under 1 % of the mass, all of it in the tail.
  const Row& row = RealRows().back();
  EXPECT_GT(Misfit(Weights(row, 1.2), 100'000,
                   From({.temperature = 1.2, .top_p = 0.991, .seed = 6}, row)),
            1);
  EXPECT_GT(
      Misfit(Weights(SpikeAndTail(), 1), 300'000, From({.top_k = 9000, .seed = 7}, SpikeAndTail())),
      1);
}

}  // namespace
}  // namespace kbt::testing
