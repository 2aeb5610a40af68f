#include "sampler/internal/draw/stages.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "sampler/internal/rules/solve.h"

namespace kbt::internal {
namespace {

double LogJustUnder(double threshold) { return std::log(JustUnder(threshold)); }

// Every tie with the top stays, even if it is below the level.
void KeepLevels(double level, size_t min_keep, Candidates& candidates) {
  candidates.KeepThrough(Later(candidates.FloorAtLevel(level), candidates.Nth(min_keep)));
}

void ExcludeTopChoices(double threshold, size_t min_keep, Candidates& candidates) {
  const double level = candidates.LevelOfLogprob(LogJustUnder(threshold));
  if (level > 0) return;
  const Entry last_choice = candidates.LastThrough(candidates.FloorAtLevel(level));
  if (min_keep > 1 && candidates.Count() - (candidates.CountThrough(last_choice) - 1) < min_keep)
    return;
  candidates.DropBefore(last_choice);
}

void Mirostat(const StageInputs& in, Candidates& candidates) {
  const double mu = in.feedback.Mu(in.options);
  if (in.options.mirostat == 1) {
    return candidates.KeepFirst(
        MirostatCount(candidates.Head(kHeadSize), candidates.divisor(), mu, in.vocab_size), false);
  }
  const double level = candidates.LevelOfLogprob(-JustOver(mu * std::numbers::ln2));
  candidates.KeepThrough(level > 0 ? candidates.top() : candidates.FloorAtLevel(level));
}

}  // namespace

double ChooseTemperature(const Options& o, Candidates& candidates) {
  if (o.target_entropy) {
    return TemperatureOfEntropy(
        *o.target_entropy, candidates.CountThrough(AfterAll(candidates.top().logit)),
        candidates.Count(), [&](double temperature) { return candidates.WeighAt(temperature); });
  }
  if (o.dynatemp_range == 0) return o.temperature;
  return DynamicTemperature(o, candidates.Weigh().entropy(), candidates.Count());
}

void Narrow(Stage stage, const StageInputs& inputs, Candidates& candidates) {
  const Options& o = inputs.options;
  const auto min_keep = static_cast<size_t>(o.min_keep);
  switch (stage) {
    case Stage::kTemperature:
      return candidates.SetTemperature(ChooseTemperature(o, candidates));
    case Stage::kTopNSigma:
      return candidates.KeepThrough(
          candidates.FloorAtGap(-JustOver(o.top_n_sigma * candidates.Deviation())));
    case Stage::kTopH: {
      const std::span<const Entry> head = candidates.Head(kHeadSize);
      return candidates.KeepThrough(head[TopHCount(head, candidates.divisor(), o.top_h) - 1]);
    }
    case Stage::kTopK:
      return candidates.KeepFirst(static_cast<size_t>(o.top_k), o.top_k_keeps_ties);
    case Stage::kTopP:
      return candidates.KeepMass(o.top_p, candidates.Nth(min_keep));
    case Stage::kMinP:
      return KeepLevels(LogJustUnder(o.min_p), min_keep, candidates);
    case Stage::kTypicalP:
      return candidates.KeepNearestMean(o.typical_p, min_keep);
    case Stage::kEpsilonCutoff:
      return KeepLevels(candidates.LevelOfLogprob(LogJustUnder(o.epsilon_cutoff)), min_keep,
                        candidates);
    case Stage::kEtaCutoff: {
      const Moments moments = candidates.Weigh();
      const double cutoff =
          std::min(o.eta_cutoff, std::sqrt(o.eta_cutoff) * std::exp(-moments.entropy()));
      return KeepLevels(moments.log_z + LogJustUnder(cutoff), min_keep, candidates);
    }
    case Stage::kXtc:
      if (inputs.noise.Coin() < o.xtc_probability)
        ExcludeTopChoices(o.xtc_threshold, min_keep, candidates);
      return;
    case Stage::kMirostat:
      return Mirostat(inputs, candidates);
    case Stage::kAdaptiveP:
    case Stage::kCustom:
      return;
  }
}

}  // namespace kbt::internal
