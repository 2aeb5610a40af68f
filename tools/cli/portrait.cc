#include "tools/cli/portrait.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "sampler/internal/base/status.h"
#include "sampler/study/ladder.h"

namespace kbt::cli {

using study::BestTokens;

absl::StatusOr<Portrait> Portrait::Of(const Job& job, size_t row, Logits logits, size_t rungs) {
  Portrait portrait = {job, logits, row};
  KBT_ASSIGN_OR_RETURN(portrait.step, job.sampler.Explain(logits, job.mask));
  const std::vector<float>& edited = portrait.step.logits;
  portrait.live_tokens = edited.size() - std::ranges::count(edited, -INFINITY);
  KBT_ASSIGN_OR_RETURN(const Logprobs best, BestTokens(edited, rungs, 1));
  for (const auto& [id, logprob] : best.top)
    portrait.ladder.push_back({id, 0.0 - edited[id], job.settings.Label(id)});
  if (const absl::StatusOr<Thermodynamics> peak = MeltingPoint(edited); peak.ok()) {
    portrait.melting_point = peak->temperature;
  }
  return portrait;
}

absl::StatusOr<std::vector<RowState>> Portrait::StatesAt(
    std::span<const double> temperatures) const {
  KBT_ASSIGN_OR_RETURN(const std::vector<Thermodynamics> sweep, Sweep(step.logits, temperatures));
  std::vector<RowState> states;
  for (const Thermodynamics& quantities : sweep) {
    RowState& state = states.emplace_back(RowState{quantities, {}});
    KBT_ASSIGN_OR_RETURN(const Logprobs best,
                         BestTokens(step.logits, ladder.size(), state.temperature));
    for (const auto& [id, logprob] : best.top) state.probabilities.push_back(std::exp(logprob));
    const double shown =
        std::accumulate(state.probabilities.begin(), state.probabilities.end(), 0.0);
    if (ladder.size() < live_tokens && 1 - shown > 1e-14)
      state.rest = 1 - shown;  // Less is rounding.

    KBT_ASSIGN_OR_RETURN(const Explanation here,
                         state.temperature == step.temperature
                             ? step
                             : study::ExplainAt(job.sampler, logits, job.mask, state.temperature));
    state.cuts = here.cuts;
    state.entropy_after_cut = here.entropy_after_cut;
    state.choices_after_cut = here.choices_after_cut;
    state.first_kept_rank = here.first_kept_rank;
    state.kept = here.cuts.empty() ? live_tokens : here.cuts.back().tokens_after;
  }
  return states;
}

Json RowState::ToJson() const {
  Json object = {{"temperature", temperature}};
  for (const Quantity& quantity : kQuantities) object[quantity.key] = this->*quantity.value;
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
  for (const Rung& rung : ladder)
    object["tokens"].push_back({{"id", rung.id}, {"energy", rung.energy}, {"label", rung.label}});
  return object;
}

}  // namespace kbt::cli
