#include "sampler/internal/shards/prefix_cuts.h"

#include <algorithm>
#include <cmath>
#include <string_view>

#include "sampler/internal/option_table.h"
#include "sampler/internal/status.h"

namespace kbt::internal {

absl::Status PrefixCuts::Check(const Sequence& sequence) {
  const auto refuse = [](std::string_view name) {
    return Refuse(name, " needs the whole row; only temperature, top_k, top_p and min_p work here");
  };
  if (sequence.options.dynatemp_range > 0) return refuse("dynatemp_range");
  if (sequence.options.target_entropy) return refuse("target_entropy");
  for (const Stage stage : sequence.stages) {
    if (stage != Stage::kTemperature && stage != Stage::kTopK && stage != Stage::kTopP &&
        stage != Stage::kMinP) {
      return refuse(Stages()[static_cast<size_t>(stage)].name);
    }
  }
  return absl::OkStatus();
}

PrefixCuts::PrefixCuts(const Sequence& sequence) {
  const Options& o = sequence.options;
  if (o.temperature == 0) {
    temperature = 0;
    return;
  }
  min_keep = std::max<int64_t>(o.min_keep, 1);
  for (const Stage stage : sequence.stages) {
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

Entry PrefixCuts::MinPFloor(Entry top) const { return FloorAtGap(top.logit, min_p_gap); }

}  // namespace kbt::internal
