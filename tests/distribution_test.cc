// The draws follow the distribution, tail included. Expected counts come from plain arithmetic
// here, not from kbt. A correct sampler fails each check for about one seed in a million.

#include <algorithm>
#include <functional>
#include <numeric>

#include "tests/support/rows.h"
#include "tests/support/testing.h"

namespace kbt::testing {
namespace {

using Drawer = std::function<Token()>;

// Pearson's statistic over its critical value, so a sampler passes below 1. Tokens are pooled by
// falling probability until each cell expects 50 draws; the critical value is Wilson and
// Hilferty's, at 4.753 standard deviations.
double Misfit(const std::vector<double>& weights, int draws, const Drawer& draw) {
  std::vector<int> counts(weights.size());
  for (int i = 0; i < draws; ++i) ++counts.at(draw());
  std::vector<size_t> ranked(weights.size());
  std::iota(ranked.begin(), ranked.end(), 0);
  std::ranges::stable_sort(ranked, {}, [&](size_t id) { return -weights[id]; });

  const double per_weight = draws / std::accumulate(weights.begin(), weights.end(), 0.0);
  std::vector<std::pair<double, double>> cells(1);  // Expected, seen.
  double unassigned = draws;
  for (const size_t id : ranked) {
    if (weights[id] == 0 && counts[id] > 0) return INFINITY;
    if (cells.back().first >= 50 && unassigned >= 50) cells.emplace_back();
    cells.back().first += weights[id] * per_weight;
    cells.back().second += counts[id];
    unassigned -= weights[id] * per_weight;
  }
  double chi_square = 0;
  for (const auto& [expected, seen] : cells) chi_square += std::pow(seen - expected, 2) / expected;
  const auto freedom = static_cast<double>(cells.size() - 1);
  return chi_square /
         (freedom * std::pow(1 - 2 / (9 * freedom) + 4.753 * std::sqrt(2 / (9 * freedom)), 3));
}

Drawer From(const Options& options, const Row& row) {
  return [sampler = Make(options), row]() mutable { return sampler.Sample(row).value(); };
}

std::vector<double> Weights(const Row& row, double temperature) {
  const double top = std::ranges::max(row);
  std::vector<double> weights(row.size());
  std::ranges::transform(row, weights.begin(),
                         [&](float z) { return std::exp((z - top) / temperature); });
  return weights;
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
  EXPECT_LT(Misfit({1, 2, 3, 4}, 50'000, [&] { return sampler.Fork(next++).Sample(row).value(); }),
            1);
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
