#include "sampler/internal/draw/processed.h"

#include <algorithm>
#include <vector>

#include "sampler/errors.h"

namespace kbt::internal {
namespace {

constexpr float kHeldBackBy = 1e5;
constexpr float kMostBias = 1000;  // A processor that adds more has replaced the logit.

absl::Status CheckShapes(Logits logits, Logits processed) {
  KBT_RETURN_IF_ERROR(CheckRow(processed));
  if (logits.ids() || processed.ids()) return Refuse("a processed row cannot be a short list");
  if (logits.size() == processed.size()) return absl::OkStatus();
  return Refuse("the row has ", logits.size(), " logits, but the processed one ", processed.size());
}

std::vector<Change> SoftBans(const SamplerState& state, SoftRules rules, size_t size,
                             Workspace& space) {
  ChangeList bans = {.changes = {}, .vocab_size = size};
  if (!state.editor.forced())
    state.editor.ApplySoftBans(state.options, state.history, rules, space.repeats, bans);
  return bans.changes;
}

struct HeldBack {
  // It leaves the edited row in space.row. NaN is for a processor to mend, or the draw to refuse.
  absl::Status Find(const SamplerState& state, Logits logits, Workspace& space) {
    absl::Status edited = state.Edit(logits, std::nullopt, space.repeats, space.row);
    if (!edited.ok() && edited.code() != kBadLogit) return edited;
    floor = FloorOfFiniteMasks(edited.ok() ? space.row.best().logit : space.row.FindTop(), 1);
    const std::vector<Change> bans = SoftBans(state, SoftRules::kAll, logits.size(), space);
    if (bans.empty()) return absl::OkStatus();
    KBT_RETURN_IF_ERROR(
        state.Edit(logits, std::nullopt, SoftRules::kNone, space.repeats, space.plain_row));
    for (const Change& ban : bans) {
      const float logit = space.plain_row.At(ban.id);
      if (Change::IsFinite(logit) && space.row.At(ban.id) == kDead)
        tokens.push_back({logit, ban.id});
    }
    return absl::OkStatus();
  }

  float Lowered(Entry token) const { return std::min(token.logit - kHeldBackBy, floor); }

  std::vector<Entry> tokens;  // With the logits that they have if the rules yield.
  float floor = kDead;        // That of finite masks, under the best token.
};

absl::Status LoadAsItIs(const SamplerState& state, Logits processed, Mask mask, Row& row) {
  const Options& o = state.options;
  KBT_RETURN_IF_ERROR(
      row.Load(processed, o.vocab_size,
               {mask, state.editor.enforced(), MaskFloor(o), {state.editor.hosts_banned()}}));
  KBT_RETURN_IF_ERROR(state.CheckReady(row.vocab_size()));
  state.editor.ApplyHostsBans(o, state.history, row);
  row.RaiseFloor(FloorOfFiniteMasks(row.FindTop(), MaskTemperature(o)));
  return row.FindBest();
}

absl::Status LoadYielding(const SamplerState& state, Logits logits, Logits processed, Mask mask,
                          Workspace& space) {
  HeldBack held;
  if (HasSoftRules(state.options)) KBT_RETURN_IF_ERROR(held.Find(state, logits, space));
  if (held.tokens.empty()) return LoadAsItIs(state, processed, mask, space.row);

  const std::span row(space.processed.Fit(processed.size()), processed.size());
  for (size_t id = 0; id < row.size(); ++id) row[id] = processed[id];
  // A token under the floor is masked, unless the processors have lowered the whole row.
  for (const float least : {held.floor, kDead}) {
    for (const SoftRules rules : kYieldingOrder) {
      for (const Entry token : held.tokens) {
        const float bias = processed[token.id] - held.Lowered(token);
        row[token.id] = bias < kMostBias ? token.logit + bias : processed[token.id];
      }
      for (const Change& ban : SoftBans(state, rules, row.size(), space)) {
        if (processed[ban.id] <= held.floor) row[ban.id] = kDead;
      }
      KBT_RETURN_IF_ERROR(LoadAsItIs(state, row, mask, space.row));
      if (space.row.best().logit > least) return absl::OkStatus();
    }
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status Process(const SamplerState& state, Logits logits, std::span<float> processed) {
  KBT_RETURN_IF_ERROR(CheckShapes(logits, processed));
  const Scratch<Workspace> space;
  HeldBack held;
  KBT_RETURN_IF_ERROR(held.Find(state, logits, *space));
  space->row.WriteOut(processed);
  for (const Entry token : held.tokens) processed[token.id] = held.Lowered(token);
  return absl::OkStatus();
}

absl::Status LoadProcessed(const SamplerState& state, Logits logits, Logits processed, Mask mask,
                           Workspace& space) {
  KBT_RETURN_IF_ERROR(CheckShapes(logits, processed));
  KBT_RETURN_IF_ERROR(CheckMask(mask, logits, state.options.vocab_size));
  KBT_RETURN_IF_ERROR(LoadYielding(state, logits, processed, mask, space));
  const Entry best = space.row.best();
  if (best.logit == kDead || state.FloorUnder(best.logit, processed) < best.logit)
    return absl::OkStatus();
  // The best logit looks like a mask. It is none if kbt's own penalties took it so low.
  KBT_RETURN_IF_ERROR(
      state.Edit(logits, std::nullopt, SoftRules::kNone, space.repeats, space.plain_row));
  if (std::abs(space.plain_row.At(best.id) - best.logit) < kMaskGap) return absl::OkStatus();
  space.row.RaiseFloor(best.logit);
  return space.row.FindBest();
}

}  // namespace kbt::internal
