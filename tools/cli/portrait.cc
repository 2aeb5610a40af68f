#include "tools/cli/portrait.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "sampler/internal/base/status.h"

namespace kbt::cli {
namespace {

// The least temperature above 0. At 0 itself a sampler takes the first of tied tokens, where the
// ensemble shares among them.
constexpr double kNearlyZero = 1e-100;

absl::StatusOr<Logprobs> Best(Logits logits, size_t count, double temperature) {
  KBT_ASSIGN_OR_RETURN(
      Sampler sampler,
      Sampler::Create({.temperature = std::max(temperature, kNearlyZero), .seed = 0}));
  Logprobs logprobs;
  KBT_RETURN_IF_ERROR(
      sampler.Peek(logits, std::nullopt, {.scale = Scale::kTempered, .top = count}, logprobs)
          .status());
  return logprobs;
}

}  // namespace

absl::StatusOr<Portrait> Portrait::Of(const Job& job, size_t row, Logits logits, size_t rungs) {
  Portrait portrait;
  portrait.row = row;
  KBT_ASSIGN_OR_RETURN(portrait.step, job.sampler.Explain(logits, job.mask));
  const std::vector<float>& edited = portrait.step.logits;
  portrait.live_tokens = edited.size() - std::ranges::count(edited, -INFINITY);
  KBT_ASSIGN_OR_RETURN(const Logprobs best, Best(edited, rungs, 1));
  for (const auto& [id, logprob] : best.top)
    portrait.ladder.push_back({id, 0.0 - edited[id], job.settings.Label(id)});
  if (const absl::StatusOr<Thermodynamics> peak = MeltingPoint(edited); peak.ok()) {
    portrait.melting_point = peak->temperature;
  }
  return portrait;
}

absl::StatusOr<std::vector<Portrait::State>> Portrait::StatesAt(
    std::span<const double> temperatures) const {
  KBT_ASSIGN_OR_RETURN(const std::vector<Thermodynamics> sweep, Sweep(step.logits, temperatures));
  std::vector<State> states;
  for (const Thermodynamics& quantities : sweep) {
    State& state = states.emplace_back(State{quantities, {}});
    KBT_ASSIGN_OR_RETURN(const Logprobs best, Best(step.logits, ladder.size(), state.temperature));
    for (const auto& [id, logprob] : best.top) state.probabilities.push_back(std::exp(logprob));
    const double shown =
        std::accumulate(state.probabilities.begin(), state.probabilities.end(), 0.0);
    if (ladder.size() < live_tokens && 1 - shown > 1e-14)
      state.rest = 1 - shown;  // Less is rounding.
  }
  return states;
}

Json Portrait::State::ToJson() const {
  Json object = {{"temperature", temperature}};
  for (const Quantity& quantity : kQuantities) object[quantity.key] = this->*quantity.value;
  object["probabilities"] = probabilities;
  object["rest"] = rest;
  return object;
}

Json Portrait::ToJson() const {
  Json object = {{"row", row},
                 {"temperature", step.temperature},
                 {"live_tokens", live_tokens},
                 {"melting_point", melting_point ? Json(*melting_point) : Json()},
                 {"tokens", Json::array()},
                 {"cuts", Json::array()}};
  for (const Rung& rung : ladder)
    object["tokens"].push_back({{"id", rung.id}, {"energy", rung.energy}, {"label", rung.label}});
  for (const Cut& cut : step.cuts) {
    object["cuts"].push_back({{"stage", StageName(cut.stage)},
                              {"tokens_before", cut.tokens_before},
                              {"tokens_after", cut.tokens_after},
                              {"mass", cut.mass}});
  }
  return object;
}

}  // namespace kbt::cli
