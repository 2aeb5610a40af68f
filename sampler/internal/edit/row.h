// A caller's row with its mask and edits laid over it, and the top logit of each block.

#ifndef KBT_SAMPLER_INTERNAL_EDIT_ROW_H_
#define KBT_SAMPLER_INTERNAL_EDIT_ROW_H_

#include <cmath>
#include <cstddef>
#include <cstdint>
#include <cstring>

#include "absl/status/status.h"
#include "sampler/internal/kernels/buffer.h"
#include "sampler/internal/kernels/kernels.h"
#include "sampler/internal/rules/change.h"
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
    float floor;  // The logit must not be at or under it.
  };
  static constexpr Filters kNoFilters = {std::nullopt, std::nullopt, kDead};

  // A `vocab_size` of 0 takes the whole row.
  absl::Status Load(Logits logits, size_t vocab_size = 0, const Filters& filters = kNoFilters);

  // A shard's part of a row, whose first id is `offset`. The masks are over the whole row.
  absl::Status LoadSlice(Logits slice, size_t offset, Filters filters);

  // An id with no logit here is passed over. As a call, it makes penalties a third slower.
  [[gnu::always_inline]] void Apply(const Change& change) {
    const float before = At(change.id);
    if (before == kDead) return;
    const float after = change.Of(before);
    if (!view_.edited) BeginEdits();
    const size_t at = PlaceOf(change.id);
    edits_[at] = after;
    edited_[at / 32] |= 1u << at % 32;
    // Most edits leave their block's top alone. NaN fails both tests.
    const float top = view_.tops[at / kBlock];
    stale_[at / kBlock] |= !(before < top && after < top);
  }

  // Edits land all over a scratch row that the logits have just pushed out of the cache.
  void ExpectEdit(Token id) const {
    if (const size_t at = PlaceOf(id); at < view_.size) {
      __builtin_prefetch(&edits_[at], 1);
    }
  }

  // Fails with kBadLogit or kNoCandidate.
  absl::Status Finish();
  absl::Status FindBest();  // As Finish, but content with a best logit of kDead.

  // The edited logit of any id; kDead if the token is dead or has no logit.
  float At(Token id) const {
    const size_t at = PlaceOf(id);
    if (at >= view_.size || (view_.alive && !Has(view_.alive, at))) return kDead;
    if (view_.edited && Has(view_.edited, at)) return edits_[at];
    if (view_.type != DType::kFloat32) return Logits(view_.data, view_.size, view_.type)[at];
    float logit;
    std::memcpy(&logit, static_cast<const char*>(view_.data) + at * sizeof(float), sizeof(float));
    return logit;
  }

  // Ids are below this. A short list with no vocab_size leaves it at kMaxVocabSize.
  size_t vocab_size() const { return vocab_size_; }
  size_t end() const { return base_ + view_.size; }  // No token from here on is alive.
  size_t most_alive() const { return most_alive_; }  // For sizing buffers.
  bool is_masked_or_edited() const { return masked_ || view_.edited; }
  const RowView& view() const { return view_; }
  Entry best() const { return best_; }
  Token base() const { return base_; }  // What view() and best() count ids from; 0 but in a slice.

 private:
  // Beyond any row, for an id below the base.
  size_t PlaceOf(Token id) const { return static_cast<size_t>(int64_t{id} - base_); }

  static bool Has(const uint32_t* bitmap, size_t at) {
    return (bitmap[at / 32] >> at % 32 & 1) != 0;
  }

  absl::Status Scatter(Logits list);
  void Restrict(std::span<const uint32_t> mask);
  void BeginEdits();
  absl::Status FindBadLogit(size_t block) const;

  RowView view_;
  size_t vocab_size_ = 0;
  size_t most_alive_ = 0;
  Token base_ = 0;
  bool masked_ = false;
  bool clean_ = false;  // The scan saw no NaN or +inf.
  Entry best_ = {};
  Buffer<float> tops_;
  Buffer<uint32_t> alive_;
  Buffer<uint32_t> edited_;
  Buffer<float> edits_;
  Buffer<uint16_t> padded_;
  Buffer<uint16_t> stale_;  // Blocks whose top needs another look. Bytes would alias every field.
};

}  // namespace kbt::internal

#endif  // KBT_SAMPLER_INTERNAL_EDIT_ROW_H_
