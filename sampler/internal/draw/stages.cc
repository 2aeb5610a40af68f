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

// Whether every level within this doubt has the same sign, and keeps the same tokens.
bool IsClear(double level, double doubt, Candidates& candidates) {
  const double t = candidates.divisor();
  return doubt == 0 || level > doubt ||
         (level < -doubt && candidates.IsEmptyBetween((level + doubt) * t, (level - doubt) * t));
}

// The level that has this logprob, or one that cuts alike. A cut that drops only weightless tokens
// gets the exact Z at once, which then serves after it too.
double LevelOfLogprob(double logprob, Candidates& candidates) {
  if (logprob > kWeightlessLevel) {
    const Moments estimate = candidates.Estimate(Sums::kWeights);
    if (IsClear(estimate.log_z + logprob, estimate.error, candidates))
      return estimate.log_z + logprob;
  }
  return candidates.LogZ() + logprob;
}

double LevelOfEta(double eta, Candidates& candidates) {
  const auto level = [&](const Moments& m) {
    return m.log_z + LogJustUnder(std::min(eta, std::sqrt(eta) * std::exp(-m.entropy())));
  };
  const Moments estimate = candidates.Estimate(Sums::kMean);
  // The entropy's share of Z's error cancels the other.
  return level(IsClear(level(estimate), estimate.mean_error(), candidates) ? estimate
                                                                           : candidates.Weigh());
}

double GapOfSigmas(double count, Candidates& candidates) {
  const auto gap = [&](double deviation) { return -JustOver(count * deviation); };
  const auto [least, most] = candidates.Deviation(/*is_exact=*/false);
  const bool is_clear = least == most || candidates.IsEmptyBetween(gap(least), gap(most));
  return gap(is_clear ? least : candidates.Deviation(/*is_exact=*/true).first);
}

double LeastLogprobOfMirostat(const StageInputs& in) {
  return -JustOver(in.feedback.Mu(in.options) * std::numbers::ln2);
}

bool XtcActs(const StageInputs& in) { return in.noise.Coin() < in.options.xtc_probability; }

void ExcludeTopChoices(double threshold, size_t min_keep, Candidates& candidates) {
  const double level = LevelOfLogprob(LogJustUnder(threshold), candidates);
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
  const double level = LevelOfLogprob(LeastLogprobOfMirostat(in), candidates);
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

std::optional<SumRequest> SumsOfFirstCut(std::span<const Stage> stages, const StageInputs& inputs,
                                         bool lists_nucleus) {
  const Options& o = inputs.options;
  double t = 1;
  for (const Stage stage : stages) {
    if (stage == Stage::kTemperature) {
      if (o.target_entropy) return SumRequest{Sums::kVariance, 1};
      if (o.dynatemp_range > 0) return SumRequest{Sums::kMean, 1};
      if (o.temperature == 0) return SumRequest();
      t = o.temperature;
    } else if (stage == Stage::kTopNSigma) {
      return SumRequest{Sums::kSpread, 1};
    } else if (stage == Stage::kTypicalP || stage == Stage::kEtaCutoff) {
      return SumRequest{Sums::kMean, t};
    } else if (stage != Stage::kXtc || XtcActs(inputs)) {
      const bool weighs = stage == Stage::kXtc || stage == Stage::kEpsilonCutoff ||
                          (stage == Stage::kTopP && lists_nucleus) ||
                          (stage == Stage::kMirostat && o.mirostat == 2 &&
                           LeastLogprobOfMirostat(inputs) > kWeightlessLevel);
      return weighs ? SumRequest{Sums::kWeights, t} : SumRequest();
    }
  }
  return std::nullopt;
}

void Narrow(Stage stage, const StageInputs& inputs, Candidates& candidates) {
  const Options& o = inputs.options;
  const auto min_keep = AsCount(o.min_keep);
  switch (stage) {
    case Stage::kTemperature:
      return candidates.SetTemperature(ChooseTemperature(o, candidates));
    case Stage::kTopNSigma:
      return candidates.KeepThrough(candidates.FloorAtGap(GapOfSigmas(o.top_n_sigma, candidates)));
    case Stage::kTopH: {
      const std::span<const Entry> head = candidates.Head(kHeadSize);
      return candidates.KeepThrough(head[TopHCount(head, candidates.divisor(), o.top_h) - 1]);
    }
    case Stage::kTopK:
      return candidates.KeepFirst(AsCount(o.top_k), o.top_k_keeps_ties);
    case Stage::kTopP:
      return candidates.KeepMass(o.top_p, candidates.Nth(min_keep));
    case Stage::kMinP:
      return KeepLevels(LogJustUnder(o.min_p), min_keep, candidates);
    case Stage::kTypicalP:
      return candidates.KeepNearestMean(o.typical_p, min_keep);
    case Stage::kEpsilonCutoff:
      return KeepLevels(LevelOfLogprob(LogJustUnder(o.epsilon_cutoff), candidates), min_keep,
                        candidates);
    case Stage::kEtaCutoff:
      return KeepLevels(LevelOfEta(o.eta_cutoff, candidates), min_keep, candidates);
    case Stage::kXtc:
      if (XtcActs(inputs)) ExcludeTopChoices(o.xtc_threshold, min_keep, candidates);
      return;
    case Stage::kMirostat:
      return Mirostat(inputs, candidates);
    case Stage::kAdaptiveP:
    case Stage::kCustom:
      return;
  }
}

}  // namespace kbt::internal
