#include "sampler/study/portrait.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <set>

#include "sampler/internal/base/status.h"
#include "sampler/softmax.h"

namespace kbt::study {
namespace {

// As Sampler::Explain, with this temperature in place of whichever the options set or choose.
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

double FourDigits(double value) {
  if (!(std::abs(value) > 1e-12)) return 0;
  const double scale = std::pow(10, std::max(0.0, 3 - std::floor(std::log10(std::abs(value)))));
  return std::round(value * scale) / scale;
}

}  // namespace

absl::StatusOr<Portrait> Portrait::Of(const Sampler& sampler, Logits logits, Mask mask,
                                      size_t rungs) {
  Portrait portrait = {sampler, logits, mask};
  KBT_ASSIGN_OR_RETURN(portrait.step, sampler.Explain(logits, mask));
  const std::vector<float>& edited = portrait.step.logits;
  portrait.live_tokens = edited.size() - std::ranges::count(edited, -INFINITY);
  std::vector<Token> ids(edited.size());
  std::iota(ids.begin(), ids.end(), 0);
  const std::span best = std::span(ids).first(std::min(rungs, portrait.live_tokens));
  std::ranges::partial_sort(ids, ids.begin() + std::ssize(best), {},
                            [&](Token id) { return std::pair(-edited[id], id); });
  for (const Token id : best) portrait.ladder.push_back({id, 0.0 - edited[id]});
  // In units of about T, so that what has weight at T is not taken for a mask.
  const double unit = std::exp2(std::ilogb(std::clamp(portrait.step.temperature, 1.0, 1e30)));
  std::vector<float> scaled = edited;
  for (float& logit : scaled) logit = static_cast<float>(logit / unit);
  if (const absl::StatusOr<Thermodynamics> peak = MeltingPoint(scaled); peak.ok())
    portrait.melting_point = peak->temperature * unit;
  return portrait;
}

absl::StatusOr<std::vector<RowState>> Portrait::StatesAt(
    std::span<const double> temperatures) const {
  std::vector<RowState> states;
  for (const double temperature : temperatures) {
    // Which finite logits count as masks depends on the temperature.
    KBT_ASSIGN_OR_RETURN(
        const Explanation here,
        temperature == step.temperature ? step : ExplainAt(sampler, logits, mask, temperature));
    const size_t live = here.logits.size() - std::ranges::count(here.logits, -INFINITY);
    KBT_ASSIGN_OR_RETURN(const auto sweep, Sweep(here.logits, {&temperature, 1}));
    RowState& state = states.emplace_back(RowState{sweep[0], {}});
    // At 0, tied maxima share the probability, as they do in the ensemble.
    KBT_ASSIGN_OR_RETURN(const std::vector<double> all,
                         Softmax(here.logits, std::max(temperature, 1e-100)));
    for (const Rung& rung : ladder) state.probabilities.push_back(all[rung.id]);
    const double shown =
        std::accumulate(state.probabilities.begin(), state.probabilities.end(), 0.0);
    if (ladder.size() < live && 1 - shown > 1e-14) state.rest = 1 - shown;  // Less is rounding.

    if (unit) state.kelvin = temperature / unit->k_b;
    state.cuts = here.cuts;
    state.entropy_after_cut = here.entropy_after_cut;
    state.choices_after_cut = here.choices_after_cut;
    state.first_kept_rank = here.first_kept_rank;
    state.kept = here.cuts.empty() ? live : here.cuts.back().tokens_after;
  }
  return states;
}

bool Portrait::TailTakesOver() const {
  constexpr size_t kFewestInATail = 10;
  if (!melting_point || unit) return false;
  double tail = 0;
  double all = 0;
  for (const float logit : step.logits) {
    const double gap = -ladder[0].energy - logit;
    const double weight = std::exp(-gap / *melting_point);
    all += weight;
    tail += gap >= kTailGap ? weight : 0;
  }
  return tail >= kTailLeftIn * all && live_tokens > kFewestInATail;
}

Json RowState::ToJson() const {
  Json object = {{"temperature", temperature}};
  for (const Quantity& quantity : kQuantities) object[quantity.key] = this->*quantity.value;
  if (kelvin) object["kelvin"] = *kelvin;
  object["probabilities"] = probabilities;
  object.update({{"entropy_before_cut", entropy},
                 {"choices_before_cut", perplexity},
                 {"rest", rest},
                 {"first_kept_rank", first_kept_rank},
                 {"kept", kept},
                 {"cuts", Json::array()}});
  for (const Cut& cut : cuts) {
    object["cuts"].push_back({{"stage", StageName(cut.stage)},
                              {"tokens_before", cut.tokens_before},
                              {"tokens_after", cut.tokens_after},
                              {"mass", cut.mass}});
  }
  return object;
}

Json Portrait::ToJson() const {
  Json object = {{"row", row},
                 {"temperature", step.temperature},
                 {"live_tokens", live_tokens},
                 {"melting_point", melting_point ? Json(*melting_point) : Json()},
                 {"tokens", Json::array()}};
  if (unit) object.update({{"unit", unit->name}, {"k_b", unit->k_b}});
  for (const Rung& rung : ladder)
    object["tokens"].push_back({{"id", rung.id}, {"energy", rung.energy}, {"label", rung.label}});
  return object;
}

absl::StatusOr<Json> Portrait::ToShortJson(Token drawn) const {
  const std::vector<float>& edited = step.logits;
  Json rungs = Json::array();
  const auto add_rung = [&](Token id, size_t rank) {
    rungs.push_back({id, rank, FourDigits(double{edited[ladder[0].id]} - edited[id])});
  };
  for (const Rung& rung : ladder) add_rung(rung.id, rungs.size() + 1);
  if (edited[drawn] > -INFINITY && std::ranges::count(ladder, drawn, &Rung::id) == 0) {
    size_t rank = 1;
    for (Token id = 0; id < std::ssize(edited); ++id)
      rank += edited[id] > edited[drawn] || (edited[id] == edited[drawn] && id < drawn) ? 1 : 0;
    add_rung(drawn, rank);
  }

  const std::set<double> temperatures = {0.3, 0.5, 0.7, 0.85, 1, 1.25, 1.5, 2, 3, step.temperature};
  KBT_ASSIGN_OR_RETURN(const auto states,
                       StatesAt(std::vector(temperatures.begin(), temperatures.end())));
  Json stops = Json::array();
  for (const RowState& state : states) {
    Json cuts = Json::array();
    for (const Cut& cut : state.cuts) {
      if (cut.stage != Stage::kTemperature || cut.tokens_after < cut.tokens_before)
        cuts.push_back({StageName(cut.stage), cut.tokens_after, FourDigits(cut.mass)});
    }
    stops.push_back({FourDigits(state.temperature), FourDigits(-std::log(state.probabilities[0])),
                     FourDigits(state.entropy), FourDigits(state.entropy_after_cut),
                     state.first_kept_rank, cuts});
  }
  return Json{{"least", std::round(ladder[0].energy * 1000) / 1000},
              {"rungs", rungs},
              {"stops", stops},
              {"own", std::distance(temperatures.begin(), temperatures.find(step.temperature))},
              {"live", live_tokens},
              {"melts", melting_point ? Json(FourDigits(*melting_point)) : Json()}};
}

}  // namespace kbt::study
