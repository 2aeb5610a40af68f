#include "sampler/internal/rules/prefix_cuts.h"

#include <algorithm>

#include "sampler/options.h"

namespace kbt::internal {

PrefixCuts::PrefixCuts(const Options& o, std::span<const Stage> stages) {
  if (o.temperature == 0) {
    temperature = 0;
    return;
  }
  min_keep = std::max<int64_t>(o.min_keep, 1);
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

}  // namespace kbt::internal
