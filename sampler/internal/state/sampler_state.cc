#include "sampler/internal/state/sampler_state.h"

#include <algorithm>
#include <utility>

#include "sampler/internal/base/status.h"
#include "sampler/internal/rules/option_table.h"

namespace kbt::internal {

void SamplerState::Adopt(Options valid) {
  if (valid.watermark_key) valid.watermark_fingerprint.reset();
  std::vector<Stage> active = ActiveStages(valid);
  Editor adopted(valid, history, &editor);
  if (!valid.watermark_key) {
    marker.reset();
  } else if (marker) {
    marker->SetKey(*valid.watermark_key);
  } else {
    marker.emplace(*valid.watermark_key, history);
  }
  editor = std::move(adopted);
  options = std::move(valid);
  stages = std::move(active);
  has_only_prefix_cuts = BeyondPrefixCuts(options, stages).empty();
  can_bracket_temperature = (options.target_entropy || options.dynatemp_range > 0) &&
                            stages[0] == Stage::kTemperature &&
                            BeyondPrefixCuts(Options(), stages).empty();
  highest_option_id = HighestId(options);
  ++revision;
  options_digest.reset();
  peeked.reset();
}

Noise SamplerState::MarkedNoise(const Noise& ordinary) const {
  const size_t since_start = history.output().size() - (branched ? branched->at : 0);
  if (!marker || since_start < WatermarkKeys::kUnmarkedStart || WatermarkKeys::Skips(ordinary))
    return ordinary;
  return WatermarkKeys::NoiseOf(Subkey(), marker->keys().Hash(ContextAfter(history.tokens())));
}

uint8_t SamplerState::Subkey() const {
  if (branched && branched->subkey) return *branched->subkey;
  return WatermarkKeys::Pick(Noise(seed.value(), options.sequence, history.prompt_digest()));
}

void SamplerState::NoteBranch() {
  const size_t at = history.output().size();
  branched = {at, at < WatermarkKeys::kShortestInherited ? std::nullopt : std::optional(Subkey())};
}

absl::Status SamplerState::CheckHasKey() const {
  if (!options.watermark_fingerprint) return absl::OkStatus();
  return Refuse(
      "this sampler's watermark_key was not stored with it; give it again, by SetWatermarkKey, "
      "kbt_set_watermark_key, set_watermark_key or --watermark-key");
}

absl::Status SamplerState::CheckReady(size_t vocab_size) const {
  if (options.watermark_fingerprint) return CheckHasKey();
  if (highest_option_id < static_cast<Token>(vocab_size)) return absl::OkStatus();
  return CheckIds(options, vocab_size);
}

absl::Status SamplerState::Edit(Logits logits, Mask mask, SoftRules rules, RepeatFinder& finder,
                                Row& row, SumRequest sums, bool kills_finite_masks) const {
  KBT_RETURN_IF_ERROR(row.Load(logits, options.vocab_size, FiltersWith(mask), sums));
  KBT_RETURN_IF_ERROR(CheckReady(row.vocab_size()));
  editor.BanAndBias(options, history, rules, finder, row);
  if (kills_finite_masks) row.RaiseFloor(FloorUnder(row.FindTop(), logits));
  editor.Penalise(options, history, finder, row);
  return absl::OkStatus();
}

float SamplerState::FloorUnder(float best, Logits logits) const {
  const double temperature = MaskTemperature(options);
  const bool is_a_mask = best != kDead && best <= HighestLoneMask(temperature) &&
                         SpreadOf(logits, options.vocab_size).Masks(best);
  return is_a_mask ? best : FloorOfFiniteMasks(best, temperature);
}

absl::Status SamplerState::Edit(Logits logits, Mask mask, RepeatFinder& finder, Row& row,
                                SumRequest sums, bool kills_finite_masks) const {
  KBT_RETURN_IF_ERROR(CheckMask(mask, logits, options.vocab_size));
  for (const SoftRules rules : kYieldingOrder) {
    KBT_RETURN_IF_ERROR(Edit(logits, mask, rules, finder, row, sums, kills_finite_masks));
    KBT_RETURN_IF_ERROR(row.FindBest());
    if (row.best().logit != kDead) break;
  }
  return absl::OkStatus();
}

uint64_t SamplerState::Fingerprint() {
  if (!options_digest) options_digest = Digest(options);
  return Word(Word(noise().key(), history.prompt().size()), *options_digest);
}

}  // namespace kbt::internal
