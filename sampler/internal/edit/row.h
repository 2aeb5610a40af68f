// A caller's row with its mask and edits laid over it, and the top logit of each block.

#ifndef KBT_SAMPLER_INTERNAL_EDIT_ROW_H_
#define KBT_SAMPLER_INTERNAL_EDIT_ROW_H_

#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <optional>

#include "absl/status/status.h"
#include "sampler/internal/kernels/buffer.h"
#include "sampler/internal/kernels/kernels.h"
#include "sampler/internal/rules/change.h"
#include "sampler/internal/rules/finite_masks.h"
#include "sampler/internal/rules/rank.h"
#include "sampler/internal/rules/row_checks.h"
#include "sampler/logits.h"

namespace kbt::internal {

// Load, then any edits, then Finish. The row is never copied: an edit goes to the same position of
// a scratch row, and a bitmap says where to look.
class Row {
 public:
  // What a token must pass to be alive.
  struct Filters {
    Mask mask;
    Mask second_mask;
    float floor;                                           // The logit must not be at or under it.
    std::array<std::span<const uint32_t>, 2> banned = {};  // Bitmaps, which may be short.
    bool allows_short_row = false;  // The ids from its end to the vocabulary's are then dead.
  };
  static constexpr Filters kNoFilters = {std::nullopt, std::nullopt, kDead, {}, false};

  // A `vocab_size` of 0 takes the whole row.
  absl::Status Load(Logits logits, size_t vocab_size = 0, const Filters& filters = kNoFilters,
                    SumRequest sums = {});

  // A shard's part of a row, whose first id is `offset`. The masks are over the whole row.
  absl::Status LoadSlice(Logits slice, size_t offset, Filters filters);

  // An id with no logit here is passed over.
  void Apply(const Change& change) {
    const float before = At(view_, PlaceOf(change.id));
    if (before <= floor_) return;
    if (!view_.edited) BeginEdits();
    const float after = change.Of(before);
    if (after <= floor_ && !change.bans) [[unlikely]]
      MaskTheFloor();
    const size_t at = PlaceOf(change.id);
    OverlayOf().Set(at, after);
    // Most edits leave their block's top alone. NaN fails both tests.
    if (const float top = view_.tops[at / kBlock]; !(before < top && after < top)) [[unlikely]]
      stale_[at / kBlock] = 1;
  }

  // Apply(change_at(i)) for each i, where none is a ban, no two have the same id, and they differ
  // only in that and in `minus`.
  template <class ChangeAt>
  void ApplyEach(size_t count, ChangeAt change_at);

  // The best finite logit with the edits so far; kDead if there is none.
  float FindTop();

  // Kills the tokens whose logit is now at or under this, and none that a later edit takes there.
  // They may stay in view(), so whoever reads that must stop at last().
  void RaiseFloor(float floor) { floor_ = std::max(floor_, floor); }
  void MaskTheFloor();  // Takes them out of view().
  Entry last() const { return floor_ == kDead ? kLastRank : BeforeAll(floor_); }

  // Fails with kBadLogit or kNoCandidate.
  absl::Status Finish();
  absl::Status FindBest();  // As Finish, but content with a best logit of kDead.

  // Goes back to the model's own row, with no second scan. False if that has a NaN, or if a mask
  // hid some of it from the scan.
  bool Unedit();

  // The edited logit of any id; kDead if the token is dead or has no logit.
  float At(Token id) const {
    const float logit = At(view_, PlaceOf(id));
    return logit <= floor_ ? kDead : logit;
  }

  void WriteOut(std::span<float> logits) const;  // At(id) for each id, of a whole row.

  // Ids are below this. A short list with no vocab_size leaves it at kMaxVocabSize.
  size_t vocab_size() const { return vocab_size_; }
  size_t end() const { return base_ + view_.size; }  // No token from here on is alive.
  size_t most_alive() const { return most_alive_; }  // For sizing buffers.
  const RowView& view() const { return view_; }
  Entry best() const { return best_; }
  Token base() const { return base_; }  // What view() and best() count ids from; 0 but in a slice.

 private:
  struct Overlay {
    float* edits;
    uint32_t* edited;
    const float* tops;

    void Set(size_t at, float logit) const {
      edits[at] = logit;
      edited[at / 32] |= 1u << at % 32;
    }
  };
  Overlay OverlayOf() const { return {edits_.data(), edited_.data(), view_.tops}; }

  static float At(const RowView& view, size_t at) {
    if (at >= view.size || (view.alive && !Has(view.alive, at))) return kDead;
    if (view.edited && Has(view.edited, at)) return view.edits[at];
    return Logits(view.data, view.size, view.type)[at];
  }

  // Beyond any row, for an id below the base.
  size_t PlaceOf(Token id) const { return static_cast<size_t>(int64_t{id} - base_); }

  static bool Has(const uint32_t* bitmap, size_t at) {
    return (bitmap[at / 32] >> at % 32 & 1) != 0;
  }

  absl::Status Scatter(Logits list);
  void Restrict(std::span<const uint32_t> mask);
  void Ban(std::span<const uint32_t> banned);
  void BeginEdits();
  absl::Status FindBadLogit(size_t block) const;

  RowView view_;
  std::optional<RowView> raw_;  // With no mask or edit, if that has been scanned and is clean.
  size_t vocab_size_ = 0;
  size_t most_alive_ = 0;
  Token base_ = 0;
  bool clean_ = false;  // The scan saw no NaN or +inf.
  float floor_ = kDead;
  Entry best_ = {};
  Buffer<float> tops_;
  Buffer<float> raw_tops_;
  Buffer<BlockSums> sums_;
  Buffer<uint32_t> alive_;
  Buffer<uint32_t> edited_;
  Buffer<float> edits_;
  Buffer<uint16_t> padded_;
  Buffer<uint16_t> stale_;  // Blocks whose top needs another look. Bytes would alias every field.
};

// Penalties land all over the row and its scratch copy, which the scan has just pushed out of the
// nearer caches. A short loop that only reads has many of those misses in flight at once, and one
// that only computes is vectorised.
template <class ChangeAt>
void Row::ApplyEach(size_t count, ChangeAt change_at) {
  constexpr size_t kBatch = 64;
  const size_t batched = count / kBatch * kBatch;
  for (size_t i = batched; i < count; ++i) Apply(change_at(i));
  if (batched == 0) return;
  const RowView earlier = view_;  // Locals, since a store might otherwise change any member.
  if (!view_.edited) BeginEdits();
  const Overlay overlay = OverlayOf();
  const int64_t base = base_;
  const float floor = floor_;
  for (size_t first = 0; first < batched; first += kBatch) {
    uint32_t places[kBatch];
    float before[kBatch];
    float tops[kBatch];
    float minus[kBatch];
    const auto read = [&](auto logit_at) {
      for (size_t i = 0; i < kBatch; ++i) {
        const Change change = change_at(first + i);
        const auto at = static_cast<size_t>(change.id - base);
        const bool has_logit = at < earlier.size;
        places[i] = has_logit ? at : 0;
        before[i] = has_logit ? logit_at(at) : kDead;
        tops[i] = overlay.tops[places[i] / kBlock];
        minus[i] = change.minus;
      }
    };
    if (earlier.alive || earlier.edited || earlier.type != DType::kFloat32) {
      read([&](size_t at) { return At(earlier, at); });
    } else {
      read([&](size_t at) { return Logits(earlier.data, earlier.size, DType::kFloat32)[at]; });
    }
    float after[kBatch];
    int32_t is_plain[kBatch];  // It stays live and finite, and leaves its block's top alone.
    Change change = change_at(first);
    for (size_t i = 0; i < kBatch; ++i) {
      change.minus = minus[i];
      after[i] = change.Unsaturated(before[i]);
      is_plain[i] =
          (before[i] > floor) & (after[i] > floor) & (before[i] < tops[i]) & (after[i] < tops[i]);
    }
    for (size_t i = 0; i < kBatch; ++i) {
      if (is_plain[i]) [[likely]] {
        overlay.Set(places[i], after[i]);
      } else {
        Apply(change_at(first + i));
      }
    }
  }
}

// Of the first `vocab_size` ids; 0 takes all. It is a slow pass, for the rare row that needs it.
Spread SpreadOf(Logits logits, size_t vocab_size);

}  // namespace kbt::internal

#endif  // KBT_SAMPLER_INTERNAL_EDIT_ROW_H_
