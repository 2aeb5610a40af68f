#include "sampler/internal/edit/sampler_state.h"

#include <utility>

#include "sampler/internal/base/scratch.h"
#include "sampler/internal/base/status.h"
#include "sampler/internal/rules/option_table.h"

namespace kbt::internal {

void SamplerState::Adopt(Options valid) {
  if (valid.watermark_key) valid.watermark_fingerprint.reset();
  std::vector<Stage> active = ActiveStages(valid);
  editor = Editor(valid, history, &editor);
  options = std::move(valid);
  stages = std::move(active);
  has_only_prefix_cuts = BeyondPrefixCuts(options, stages).empty();
  highest_option_id = HighestId(options);
  options_digest.reset();
  peeked.reset();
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

absl::Status SamplerState::EditInPlace(std::span<float> row) const {
  const size_t vocab_size = options.vocab_size > 0 ? options.vocab_size : row.size();
  KBT_RETURN_IF_ERROR(CheckLength(row.size(), options.vocab_size));
  KBT_RETURN_IF_ERROR(CheckReady(vocab_size));
  const Mask allowed = editor.allowed();
  const float floor = MaskFloor(options);
  for (size_t id = 0; id < row.size(); ++id) {
    const bool is_allowed =
        !allowed || (id / 32 < allowed->size() && ((*allowed)[id / 32] >> id % 32 & 1) != 0);
    if (id >= vocab_size || !is_allowed || row[id] <= floor) row[id] = kDead;
  }
  ChangeList list = {{}, vocab_size};
  editor.Apply(options, history, *Scratch<RepeatFinder>(), list);
  for (const Change& change : list.changes) row[change.id] = change.Of(row[change.id]);
  return absl::OkStatus();
}

uint64_t SamplerState::Fingerprint() {
  if (!options_digest) options_digest = Digest(options);
  return Word(Word(noise().key(), history.prompt().size()), *options_digest);
}

}  // namespace kbt::internal
