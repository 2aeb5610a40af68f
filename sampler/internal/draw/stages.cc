#include "sampler/internal/draw/stages.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "sampler/internal/rules/solve.h"

namespace kbt::internal {
namespace {

double LogJustUnder(double threshold) { return std::log(JustUnder(threshold)); }

double ChooseTemperature(const Options& o, Window& window) {
  if (o.target_entropy) {
    return TemperatureOfEntropy(*o.target_entropy,
                                window.CountThrough(AfterAll(window.top().logit)), window.Count(),
                                [&](double temperature) { return window.WeighAt(temperature); });
  }
  if (o.dynatemp_range == 0) return o.temperature;
  return DynamicTemperature(o, window.Weigh().entropy(), window.Count());
}

// Every tie with the top stays, even if it is below the level.
void KeepLevels(double level, size_t min_keep, Window& window) {
  window.KeepThrough(Later(window.FloorAtLevel(level), window.Nth(min_keep)));
}

void ExcludeTopChoices(double threshold, size_t min_keep, Window& window) {
  const double level = window.LogZ() + LogJustUnder(threshold);
  if (level > 0) return;
  const Entry last_choice = window.LastThrough(window.FloorAtLevel(level));
  if (min_keep > 1 && window.Count() - (window.CountThrough(last_choice) - 1) < min_keep) return;
  window.DropBefore(last_choice);
}

void Mirostat(const StageInputs& in, Window& window) {
  const double mu = in.feedback.Mu(in.options);
  if (in.options.mirostat == 1) {
    return window.KeepFirst(
        MirostatCount(window.Head(kHeadSize), window.divisor(), mu, in.vocab_size), false);
  }
  const double level = window.LogZ() - JustOver(mu * std::numbers::ln2);
  window.KeepThrough(level > 0 ? window.top() : window.FloorAtLevel(level));
}

}  // namespace

void Narrow(Stage stage, const StageInputs& inputs, Window& window) {
  const Options& o = inputs.options;
  const auto min_keep = static_cast<size_t>(o.min_keep);
  switch (stage) {
    case Stage::kTemperature:
      return window.SetTemperature(ChooseTemperature(o, window));
    case Stage::kTopNSigma:
      return window.KeepThrough(window.FloorAtGap(-JustOver(o.top_n_sigma * window.Deviation())));
    case Stage::kTopH: {
      const std::span<const Entry> head = window.Head(kHeadSize);
      return window.KeepThrough(head[TopHCount(head, window.divisor(), o.top_h) - 1]);
    }
    case Stage::kTopK:
      return window.KeepFirst(static_cast<size_t>(o.top_k), o.top_k_keeps_ties);
    case Stage::kTopP:
      return window.KeepMass(o.top_p, window.Nth(min_keep));
    case Stage::kMinP:
      return KeepLevels(LogJustUnder(o.min_p), min_keep, window);
    case Stage::kTypicalP:
      return window.KeepNearestMean(o.typical_p, min_keep);
    case Stage::kEpsilonCutoff:
      return KeepLevels(window.LogZ() + LogJustUnder(o.epsilon_cutoff), min_keep, window);
    case Stage::kEtaCutoff: {
      const Moments moments = window.Weigh();
      const double cutoff =
          std::min(o.eta_cutoff, std::sqrt(o.eta_cutoff) * std::exp(-moments.entropy()));
      return KeepLevels(moments.log_z + LogJustUnder(cutoff), min_keep, window);
    }
    case Stage::kXtc:
      if (inputs.clocks.Coin() < o.xtc_probability)
        ExcludeTopChoices(o.xtc_threshold, min_keep, window);
      return;
    case Stage::kMirostat:
      return Mirostat(inputs, window);
    case Stage::kAdaptiveP:
      return;
  }
}

}  // namespace kbt::internal
