#include "sampler/internal/rules/prefix_cuts.h"

#include <algorithm>
#include <array>

#include "sampler/internal/rules/option_table.h"
#include "sampler/options.h"

namespace kbt::internal {

PrefixCuts::PrefixCuts(const Options& o, std::span<const Stage> stages) {
  if (o.temperature == 0 && std::ranges::count(stages, Stage::kTemperature) > 0) {
    temperature = 0;
    return;
  }
  min_keep = std::max<size_t>(AsCount(o.min_keep), 1);
  for (const Stage stage : stages) {
    if (stage == Stage::kTemperature) temperature = o.temperature;
    if (stage == Stage::kMinP) min_p_gap = std::log(JustUnder(o.min_p)) * temperature;
    if (stage == Stage::kTopK && o.top_k < static_cast<int64_t>(kMaxVocabSize)) {
      top_k = o.top_k;
      keep_ties = o.top_k_keeps_ties;
    }
    if (stage == Stage::kTopP) {
      top_p = o.top_p;
      top_p_temperature = temperature;
      top_p_follows_top_k = top_k > 0;
      top_p_follows_min_p = has_min_p();
    }
  }
}

std::optional<PrefixCuts> LeadingCuts(const Options& o, std::span<const Stage> stages,
                                      bool has_custom) {
  if (has_custom) stages = stages.first(PlaceOfCustomStage(o, stages));
  std::array<Stage, 4> leading;
  size_t count = 0;
  bool cuts = false;
  for (const Stage stage : stages) {
    if (stage == Stage::kTemperature) {
      if (o.dynatemp_range != 0 || o.target_entropy) break;
      if (o.temperature == 0 && has_custom) continue;  // It waits for that stage.
      cuts |= o.temperature == 0;
    } else if (stage == Stage::kTopK || stage == Stage::kMinP) {
      cuts = true;
    } else if (stage != Stage::kTopP || cuts) {
      break;
    }
    leading[count++] = stage;
  }
  if (!cuts) return std::nullopt;
  return PrefixCuts(o, std::span(leading).first(count));
}

}  // namespace kbt::internal
