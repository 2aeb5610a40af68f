// The reference's second half: sort, cut, draw.

#include "tests/reference/reference.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>
#include <span>
#include <utility>

#include "sampler/errors.h"
#include "sampler/internal/rules/adaptive.h"
#include "sampler/internal/rules/noise.h"
#include "sampler/internal/rules/option_table.h"
#include "sampler/internal/rules/solve.h"
#include "sampler/internal/rules/watermark.h"

namespace kbt::internal {
namespace {

// The tokens still in the running, best first.
struct Ranking {
  std::vector<Entry> tokens;
  double temperature = 1;

  size_t size() const { return tokens.size(); }
  double Gap(size_t i) const { return Level(tokens[i].logit, tokens[0].logit, 1); }
  double LevelOf(size_t i) const { return Gap(i) / temperature; }
  std::span<const Entry> Head() const {
    return std::span(tokens).first(std::min(size(), kHeadSize));
  }

  std::vector<double> Logprobs() const {
    double others = 0;  // Summed from the smallest, and apart from the first, to lose no digits.
    for (size_t i = size() - 1; i > 0; --i) others += Weight(LevelOf(i));
    const double log_z = std::log1p(others);
    std::vector<double> logprobs(size());
    for (size_t i = 0; i < size(); ++i) logprobs[i] = LevelOf(i) - log_z;
    return logprobs;
  }

  double Entropy() const {
    double entropy = 0;
    for (const double logprob : Logprobs()) entropy -= Weight(logprob) * logprob;
    return entropy;
  }

  // The length of the prefix whose ranks all pass.
  template <class Test>
  size_t CountWhile(Test passes) const {
    size_t count = 0;
    while (count < size() && passes(count)) ++count;
    return count;
  }

  void Keep(size_t count) { tokens.resize(std::clamp<size_t>(count, 1, size())); }
  void Drop(size_t count) {
    tokens.erase(tokens.begin(), tokens.begin() + static_cast<long>(count));
  }
};

bool Reaches(double log_value, double threshold) {
  return log_value >= std::log(JustUnder(threshold));
}

double ChooseTemperature(Ranking r, const Options& o) {
  if (o.dynatemp_range > 0) return DynamicTemperature(o, r.Entropy(), r.size());
  if (!o.target_entropy) return o.temperature;
  const size_t tied = r.CountWhile([&](size_t i) { return r.Gap(i) == 0; });
  return TemperatureOfEntropy(*o.target_entropy, tied, r.size(), [&](double temperature) {
    r.temperature = temperature;
    const std::vector<double> logprobs = r.Logprobs();
    Moments m = {.log_z = -logprobs[0]};
    for (size_t i = 0; i < r.size(); ++i) m.mean += Weight(logprobs[i]) * r.LevelOf(i);
    for (size_t i = 0; i < r.size(); ++i)
      m.variance += Weight(logprobs[i]) * std::pow(r.LevelOf(i) - m.mean, 2);
    return m;
  });
}

size_t TopNSigmaCount(const Ranking& r, double n) {
  const auto count = static_cast<double>(r.size());
  double sum = 0;
  for (size_t i = 0; i < r.size(); ++i) sum += r.Gap(i);
  double squares = 0;
  for (size_t i = 0; i < r.size(); ++i) squares += std::pow(r.Gap(i) - sum / count, 2);
  return r.CountWhile(
      [&](size_t i) { return -r.Gap(i) <= JustOver(n * std::sqrt(squares / count)); });
}

size_t TopKCount(const Ranking& r, size_t k, bool keep_ties) {
  return r.CountWhile(
      [&](size_t i) { return i < k || (keep_ties && r.tokens[i].logit == r.tokens[k - 1].logit); });
}

size_t TopPCount(const Ranking& r, double p) {
  const std::vector<double> logprobs = r.Logprobs();
  size_t count = 0;
  for (double before = 0; count < r.size() && before < JustUnder(p); ++count) {
    before += Weight(logprobs[count]);
  }
  return count;
}

size_t CutoffCount(const Ranking& r, double cutoff) {
  const std::vector<double> logprobs = r.Logprobs();
  return r.CountWhile([&](size_t i) { return r.Gap(i) == 0 || Reaches(logprobs[i], cutoff); });
}

size_t SurpriseCount(const Ranking& r, double bits) {
  const std::vector<double> logprobs = r.Logprobs();
  return r.CountWhile([&](size_t i) { return -logprobs[i] <= JustOver(bits * std::numbers::ln2); });
}

void KeepTypical(Ranking& r, double mass, size_t min_keep) {
  const std::vector<double> logprobs = r.Logprobs();
  double mean = 0;
  for (size_t i = 0; i < r.size(); ++i) mean += Weight(logprobs[i]) * r.Gap(i);
  const auto distance = [&](size_t i) { return std::abs(r.Gap(i) - mean); };
  std::vector<size_t> nearest(r.size());
  std::iota(nearest.begin(), nearest.end(), 0);
  std::ranges::sort(nearest, {}, distance);

  double sum = 0;
  size_t count = 0;
  while (count < r.size() && (count < min_keep || sum < JustUnder(mass))) {
    sum += Weight(logprobs[nearest[count++]]);
  }
  const double radius = JustOver(distance(nearest[count - 1]));
  const size_t first = r.CountWhile([&](size_t i) { return distance(i) > radius; });
  r.Keep(r.CountWhile([&](size_t i) { return i < first || distance(i) <= radius; }));
  r.Drop(first);
}

void ExcludeTopChoices(Ranking& r, double threshold, size_t min_keep) {
  const std::vector<double> logprobs = r.Logprobs();
  const size_t choices = r.CountWhile([&](size_t i) { return Reaches(logprobs[i], threshold); });
  if (choices > 1 && r.size() - (choices - 1) >= min_keep) r.Drop(choices - 1);
}

// Logits that it changes become gaps to the best, in float32, with the temperature in them.
absl::Status RunCustom(Ranking& r, const CustomStage& custom, const Options& o) {
  std::vector<Token> ids;
  std::vector<double> shown;
  for (const Entry token : r.tokens) {
    ids.push_back(token.id);
    shown.push_back(token.logit / r.temperature);
  }
  std::vector<double> given = shown;
  custom(ids, given);
  if (!std::ranges::all_of(given, [](double z) { return z < INFINITY; }))
    return {kBadLogit, "bad_logit"};
  const double best = std::ranges::max(given);
  if (best == -INFINITY) return {kNoCandidate, "no_candidate"};
  const bool only_drops =
      std::ranges::equal(given, shown, [](double a, double b) { return a == b || a == -INFINITY; });
  for (size_t i = 0; i < r.size(); ++i) {
    if (!only_drops)
      r.tokens[i].logit = given[i] - best > FloorOfFiniteMasks(0, MaskTemperature(o))
                              ? static_cast<float>(given[i] - best)
                              : kDead;
    if (given[i] == -INFINITY) r.tokens[i].logit = kDead;
  }
  if (!only_drops) r.temperature = 1;
  std::erase_if(r.tokens, [](Entry token) { return token.logit == kDead; });
  std::ranges::sort(r.tokens, RanksBefore);
  return absl::OkStatus();
}

}  // namespace

Reference::Reference(Options options, std::vector<Token> prompt)
    : options_(std::move(options)), history_(std::move(prompt)), prompt_size_(history_.size()) {}

Noise Reference::NoiseOfStep() const {
  const auto ordinary_after = [&](size_t size) {
    uint64_t digest = 0;
    for (const Token token : std::span(history_).first(size)) digest = Word(digest, IndexOf(token));
    return Noise(options_.seed.value_or(0), options_.sequence, digest);
  };
  const Noise ordinary = ordinary_after(history_.size());
  if (!options_.watermark_key || history_.size() < prompt_size_ + WatermarkKeys::kUnmarkedStart)
    return ordinary;
  const Context context = ContextAfter(history_);
  if (WatermarkKeys::Skips(ordinary) ||
      !std::ranges::search(std::span(history_).first(history_.size() - 1), context).empty())
    return ordinary;
  return WatermarkKeys::NoiseOf(WatermarkKeys::Pick(ordinary_after(prompt_size_)),
                                WatermarkKeys(*options_.watermark_key).Hash(context));
}

absl::StatusOr<Reference::Drawn> Reference::Sample(Logits logits, Mask mask,
                                                   const CustomStage& custom) {
  const Options& o = options_;
  const std::vector<float> row = Edit(logits, mask);
  Ranking r;
  for (Token id = 0; id < std::ssize(row); ++id) {
    if (!(row[id] < INFINITY)) return absl::Status(kBadLogit, "bad_logit");
    if (row[id] != kDead) r.tokens.push_back({row[id], id});
  }
  if (r.tokens.empty()) return absl::Status(kNoCandidate, "no_candidate");
  std::ranges::sort(r.tokens, RanksBefore);

  const Noise noise = NoiseOfStep();
  const size_t min_keep = std::max<int64_t>(o.min_keep, 1);
  const auto keep = [&](size_t count) { r.Keep(std::max(count, min_keep)); };
  Drawn step = {.token = 0, .kept = {}, .temperature = 1};
  std::vector<Stage> stages = ActiveStages(o);
  if (custom)
    stages.insert(stages.begin() + static_cast<long>(PlaceOfCustomStage(o, stages)),
                  Stage::kCustom);
  bool awaits_custom = custom != nullptr;
  for (const Stage stage : stages) {
    // Temperature 0 waits for the custom stage, and until then nothing drops the best token.
    if (step.temperature == 0 && (stage == Stage::kTypicalP || stage == Stage::kXtc)) continue;
    switch (stage) {
      case Stage::kTemperature:
        step.temperature = ChooseTemperature(r, o);
        if (step.temperature > 0) r.temperature = step.temperature;
        break;
      case Stage::kTopNSigma:
        r.Keep(TopNSigmaCount(r, o.top_n_sigma));
        break;
      case Stage::kTopH:
        r.Keep(TopHCount(r.Head(), r.temperature, o.top_h));
        break;
      case Stage::kTopK:
        r.Keep(TopKCount(r, o.top_k, o.top_k_keeps_ties));
        break;
      case Stage::kTopP:
        keep(TopPCount(r, o.top_p));
        break;
      case Stage::kMinP:
        keep(r.CountWhile([&](size_t i) { return Reaches(r.LevelOf(i), o.min_p); }));
        break;
      case Stage::kTypicalP:
        KeepTypical(r, o.typical_p, min_keep);
        break;
      case Stage::kEpsilonCutoff:
        keep(CutoffCount(r, o.epsilon_cutoff));
        break;
      case Stage::kEtaCutoff:
        keep(CutoffCount(r,
                         std::min(o.eta_cutoff, std::sqrt(o.eta_cutoff) * std::exp(-r.Entropy()))));
        break;
      case Stage::kXtc:
        if (noise.Coin() < o.xtc_probability) ExcludeTopChoices(r, o.xtc_threshold, min_keep);
        break;
      case Stage::kMirostat:
        r.Keep(o.mirostat == 1 ? MirostatCount(r.Head(), r.temperature, feedback_.Mu(o), row.size())
                               : SurpriseCount(r, feedback_.Mu(o)));
        break;
      case Stage::kCustom:
        if (absl::Status ran = RunCustom(r, custom, o); !ran.ok()) return ran;
        awaits_custom = false;
        break;
      case Stage::kAdaptiveP:  // It rewrites the row, below.
        break;
    }
    if (step.temperature == 0 && !awaits_custom) r.Keep(1);
  }

  std::vector<double> logprob_of(row.size());
  const std::vector<double> logprobs = r.Logprobs();
  for (size_t i = 0; i < r.size(); ++i) logprob_of[r.tokens[i].id] = logprobs[i];
  if (o.adaptive_target) {
    for (Entry& e : r.tokens) e.logit = AdaptiveLogit(Weight(logprob_of[e.id]), feedback_.Aim(o));
    std::ranges::sort(r.tokens, RanksBefore);
    r.temperature = 1;
  }

  double best = -INFINITY;
  for (size_t i = 0; i < r.size(); ++i) {
    const double score = noise.Score(r.tokens[i].id, r.LevelOf(i));
    if (score > best) {
      best = score;
      step.token = r.tokens[i].id;
    }
    step.kept.ids.push_back(r.tokens[i].id);
  }
  for (const double logprob : r.Logprobs()) step.kept.probabilities.push_back(Weight(logprob));
  feedback_ = feedback_.After(o, logprob_of[step.token]);
  Push(step.token);
  return step;
}

}  // namespace kbt::internal
