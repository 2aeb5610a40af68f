// Judges draws against a distribution.

#ifndef KBT_TESTS_SUPPORT_FREQUENCIES_H_
#define KBT_TESTS_SUPPORT_FREQUENCIES_H_

#include <functional>
#include <vector>

#include "sampler/logits.h"

namespace kbt::testing {

using Drawer = std::function<Token()>;

// Pearson's statistic over its critical value, so a sampler passes below 1. Tokens are pooled by
// falling probability until each cell expects 50 draws; the critical value is Wilson and
// Hilferty's, at 4.753 standard deviations.
double Misfit(const std::vector<double>& weights, int draws, const Drawer& draw);

// Boltzmann weights, by plain arithmetic.
std::vector<double> Weights(const std::vector<float>& row, double temperature);

}  // namespace kbt::testing

#endif  // KBT_TESTS_SUPPORT_FREQUENCIES_H_
