#include "sampler/internal/rules/formulas.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>

#include "sampler/internal/rules/change.h"

namespace kbt::internal {

Feedback::Average Feedback::Drawn(const Options& options) const {
  const double memory = 1 / (1 - options.adaptive_decay);
  return drawn.value_or(Average{options.adaptive_target.value_or(0) * memory, memory});
}

double Feedback::Aim(const Options& options) const {
  const Average mean = Drawn(options);
  return std::clamp(2 * options.adaptive_target.value_or(0) - mean.sum / mean.weight, 0.0, 1.0);
}

Feedback Feedback::After(const Options& options, double logprob) const {
  Feedback next = *this;
  if (options.mirostat > 0) {
    const double surprise = -logprob / std::numbers::ln2;
    next.mu = Mu(options) - options.mirostat_eta * (surprise - options.mirostat_tau);
  } else if (options.adaptive_target) {
    const Average mean = Drawn(options);
    next.drawn = Average{Weight(logprob) + options.adaptive_decay * mean.sum,
                         1 + options.adaptive_decay * mean.weight};
  }
  return next;
}

double DynamicTemperature(const Options& options, double entropy, size_t count) {
  if (count == 1) return options.temperature;
  const double low = std::max(0.0, options.temperature - options.dynatemp_range);
  const double high = options.temperature + options.dynatemp_range;
  const double share = std::min(1.0, entropy / std::log(static_cast<double>(count)));
  const double temperature = low + (high - low) * std::pow(share, options.dynatemp_exponent);
  return temperature < kColdest ? 0 : temperature;
}

size_t TopHCount(std::span<const Entry> head, double temperature, double share) {
  const auto level = [&](size_t i) { return Level(head[i].logit, head[0].logit, temperature); };
  double others = 0;
  for (size_t i = 1; i < head.size(); ++i) others += Weight(level(i));
  const double log_z = std::log1p(others);

  std::array<double, kHeadSize> entropy_through;
  double entropy = 0;
  for (size_t i = 0; i < head.size(); ++i) {
    entropy_through[i] = entropy += Weight(level(i) - log_z) * (log_z - level(i));
  }
  size_t count = 1;
  while (count < head.size() && entropy_through[count] <= JustOver(share * entropy)) ++count;
  return count;
}

size_t MirostatCount(std::span<const Entry> head, double temperature, double mu,
                     size_t vocab_size) {
  if (head.size() == 1) return 1;
  double along = 0;
  double across = 0;
  for (size_t i = 1; i < head.size(); ++i) {
    const double log_rank_step = std::log1p(1 / static_cast<double>(i));
    along += log_rank_step * Level(head[i - 1].logit, head[i].logit, temperature);
    across += log_rank_step * log_rank_step;
  }
  const double zipf = along / across;
  const double excess = zipf - 1;
  const double log_size = std::log(static_cast<double>(vocab_size));
  const double scale = excess == 0 ? 1 / log_size : excess / -std::expm1(-excess * log_size);
  // In logs, since 2^mu overflows once mu has drifted up through a long run of certain tokens.
  const double log_base = std::log(scale) + mu * std::numbers::ln2;
  const double count = log_base <= kTolerance ? 1 : JustOver(std::exp(log_base / zipf));
  return static_cast<size_t>(std::min(count, static_cast<double>(kMaxVocabSize)));
}

float MaskFloor(const Options& options) {
  if (!options.mask_floor) return kDead;
  return static_cast<float>(std::max<double>(*options.mask_floor, kLowestLogit));
}

bool IsClearOfFloor(float best, float floor, const Options& options) {
  return floor == kDead || Level(floor, best, std::max(1.0, options.temperature)) < -60;
}

bool HasSoftRules(const Options& o) {
  return o.no_repeat_ngram_size > 0 || o.min_new_tokens > 0 || o.min_length > 0;
}

constexpr double kLogFloatMax = 88.7228;

// The least base above 1 gives 4e17 steps, which int64 holds.
size_t DrySaturation(const Options& options) {
  const double steps = options.dry_base == 1 ? 0 : kLogFloatMax / std::log(options.dry_base);
  return AsCount(options.dry_allowed_length) + AsCount(static_cast<int64_t>(steps));
}

float DryPenalty(const Options& options, size_t length) {
  const double steps =
      static_cast<double>(length) - static_cast<double>(options.dry_allowed_length);
  const auto exponent =
      static_cast<size_t>(std::min(steps, kLogFloatMax / std::log(options.dry_base)));
  double power = 1;  // Not std::pow, whose last bit differs between C libraries.
  for (size_t i = 0; i < exponent; ++i) power *= options.dry_base;
  return static_cast<float>(options.dry_multiplier) * static_cast<float>(power);
}

}  // namespace kbt::internal
