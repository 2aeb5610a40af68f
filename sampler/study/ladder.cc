#include "sampler/study/ladder.h"

#include <algorithm>
#include <cmath>
#include <set>
#include <vector>

#include "sampler/internal/base/status.h"

namespace kbt::study {

absl::StatusOr<Explanation> ExplainAt(Sampler sampler, Logits row, Mask mask, double temperature) {
  Options options = sampler.options();
  options.temperature = temperature;
  options.dynatemp_range = 0;
  options.target_entropy.reset();
  if (!options.order.empty() && std::ranges::count(options.order, Stage::kTemperature) == 0)
    options.order.insert(options.order.begin(), Stage::kTemperature);
  KBT_RETURN_IF_ERROR(sampler.SetOptions(std::move(options)));
  return sampler.Explain(row, mask);
}

absl::StatusOr<Logprobs> BestTokens(Logits row, size_t count, double temperature) {
  constexpr double kNearlyZero = 1e-100;
  KBT_ASSIGN_OR_RETURN(
      Sampler sampler,
      Sampler::Create({.temperature = std::max(temperature, kNearlyZero), .seed = 0}));
  Logprobs logprobs;
  KBT_RETURN_IF_ERROR(
      sampler.Peek(row, std::nullopt, {.scale = Scale::kTempered, .top = count}, logprobs)
          .status());
  return logprobs;
}

double FourDigits(double value) {
  if (!(std::abs(value) > 1e-12)) return 0;
  const double scale = std::pow(10, std::max(0.0, 3 - std::floor(std::log10(std::abs(value)))));
  return std::round(value * scale) / scale;
}

absl::StatusOr<Json> Ladder(const Sampler& sampler, Logits row, Mask mask, const Explanation& own,
                            Token drawn) {
  constexpr size_t kRungs = 10;
  const std::vector<float>& logits = own.logits;
  KBT_ASSIGN_OR_RETURN(const Logprobs best, BestTokens(logits, kRungs, 1));
  Json rungs = Json::array();
  const auto add_rung = [&](Token id, size_t rank) {
    rungs.push_back({id, rank, FourDigits(double{logits[best.top[0].id]} - logits[id])});
  };
  for (const TokenLogprob token : best.top) add_rung(token.id, rungs.size() + 1);
  if (logits[drawn] > -INFINITY && std::ranges::count(best.top, drawn, &TokenLogprob::id) == 0) {
    size_t rank = 1;
    for (Token id = 0; id < std::ssize(logits); ++id)
      rank += logits[id] > logits[drawn] || (logits[id] == logits[drawn] && id < drawn) ? 1 : 0;
    add_rung(drawn, rank);
  }

  const std::set<double> temperatures = {0.3, 0.5, 0.7, 0.85, 1, 1.25, 1.5, 2, 3, own.temperature};
  Json stops = Json::array();
  for (const double t : temperatures) {
    KBT_ASSIGN_OR_RETURN(const Explanation step,
                         t == own.temperature ? own : ExplainAt(sampler, row, mask, t));
    KBT_ASSIGN_OR_RETURN(const Logprobs top, BestTokens(logits, 1, t));
    Json cuts = Json::array();
    for (const Cut& cut : step.cuts) {
      if (cut.stage != Stage::kTemperature || cut.tokens_after < cut.tokens_before)
        cuts.push_back({StageName(cut.stage), cut.tokens_after, FourDigits(cut.mass)});
    }
    stops.push_back({FourDigits(t), FourDigits(-top.top[0].logprob),
                     FourDigits(step.entropy_before_cut), FourDigits(step.entropy_after_cut),
                     step.first_kept_rank, cuts});
  }
  return Json{{"rungs", rungs},
              {"stops", stops},
              {"own", std::distance(temperatures.begin(), temperatures.find(own.temperature))},
              {"live", logits.size() - std::ranges::count(logits, -INFINITY)}};
}

}  // namespace kbt::study
