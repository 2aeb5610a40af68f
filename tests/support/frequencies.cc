#include "tests/support/frequencies.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace kbt::testing {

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

std::vector<double> Weights(const std::vector<float>& row, double temperature) {
  const double top = std::ranges::max(row);
  std::vector<double> weights(row.size());
  std::ranges::transform(row, weights.begin(),
                         [&](float z) { return std::exp((z - top) / temperature); });
  return weights;
}

}  // namespace kbt::testing
