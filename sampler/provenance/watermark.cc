#include "sampler/provenance/watermark.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "sampler/internal/base/status.h"
#include "sampler/internal/rules/watermark.h"

namespace kbt {
namespace {

// The chance that `count` Exp(1) variates add up to `sum` or more, which is the chance that a
// Poisson variate of that mean is under `count`. Its terms are added in logs.
double GammaTail(size_t count, double sum) {
  double log_term = -sum;
  double log_total = log_term;
  for (size_t k = 1; k < count; ++k) {
    log_term += std::log(sum / static_cast<double>(k));
    const auto [low, high] = std::minmax(log_term, log_total);
    log_total = high + std::log1p(std::exp(low - high));
  }
  return std::min(1.0, std::exp(log_total));
}

}  // namespace

// A marked step tends to draw a token whose variate E is small, under one of the keys. Without the
// key, each E is Exp(1), and so is -ln(1 - e^-E), which is large where E is small. Distinct
// contexts have independent variates, so these add up to a Gamma variate, however the text repeats.
absl::StatusOr<Detection> DetectWatermark(std::span<const Token> tokens, std::string_view key) {
  using internal::WatermarkKeys;
  KBT_RETURN_IF_ERROR(internal::CheckWatermarkKey(key));
  const WatermarkKeys keys(key);
  std::set<internal::Context> seen;
  double sum = 0;
  for (size_t i = internal::kContextSize; i < tokens.size(); ++i) {
    const internal::Context context = internal::ContextAfter(tokens.first(i));
    if (!seen.insert(context).second) continue;
    for (size_t which = 0; which < WatermarkKeys::kCount; ++which) {
      const double variate = keys.NoiseOf(which, context).Variate(internal::IndexOf(tokens[i]));
      sum -= std::log(-std::expm1(-variate));
    }
  }
  return Detection{GammaTail(WatermarkKeys::kCount * seen.size(), sum), seen.size()};
}

}  // namespace kbt
