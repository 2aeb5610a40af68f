#include "sampler/internal/edit/row.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <utility>

#include "absl/strings/str_cat.h"
#include "sampler/errors.h"
#include "sampler/internal/base/status.h"

namespace kbt::internal {

absl::Status Row::Load(Logits logits, size_t vocab_size, const Filters& filters, SumRequest sums) {
  KBT_RETURN_IF_ERROR(CheckRow(logits));
  view_ = {.data = logits.data(), .type = logits.dtype(), .size = logits.size()};
  base_ = 0;
  if (logits.ids()) {
    vocab_size_ = vocab_size > 0 ? vocab_size : kMaxVocabSize;
    KBT_RETURN_IF_ERROR(Scatter(logits));
  } else {
    vocab_size_ = vocab_size > 0 ? vocab_size : logits.size();
    view_.size = std::min(vocab_size_, logits.size());
    if (!filters.allows_short_row || vocab_size == 0)
      KBT_RETURN_IF_ERROR(CheckLength(logits.size(), vocab_size));
  }
  edits_.Fit(view_.size);
  edited_.Fit(view_.size / 32);
  alive_.Fit(view_.size / 32);
  stale_.Fit(view_.blocks());
  view_.tops = tops_.Fit(view_.blocks());
  most_alive_ = std::min(view_.size, logits.size());
  raw_tops_.Fit(view_.blocks());
  view_.sums = sums_.Fit(view_.blocks() / BlockSums::kBlocks + 1);
  view_.summed = sums;
  RowView& raw = raw_.emplace(view_);
  if (filters.mask) Restrict(*filters.mask);
  if (filters.second_mask) Restrict(*filters.second_mask);
  for (const std::span<const uint32_t> banned : filters.banned) {
    if (!banned.empty()) Ban(banned);
  }
  const Kernels& kernels = ActiveKernels();
  if (view_.alive) {
    // The slower scan comes first, since its arithmetic hides the wait for memory.
    raw.tops = raw_tops_.data();
    // A block with a dead token has no use for a spread.
    if (sums.is_raw || sums.kind == Sums::kSpread) view_.summed = {};
    if (!sums.is_raw || logits.ids() || !kernels.scan(raw)) raw_.reset();
  }
  clean_ = kernels.scan(view_);
  if (!clean_) {
    view_.summed = {};
    raw_.reset();
  }
  floor_ = filters.floor;
  return absl::OkStatus();
}

bool Row::Unedit() {
  if (!raw_) return false;
  view_ = *raw_;
  floor_ = kDead;
  best_ = ActiveKernels().best(view_);
  return true;
}

float Row::FindTop() {
  const Kernels& kernels = ActiveKernels();
  for (size_t block = 0; view_.edited && clean_ && block < view_.blocks(); ++block) {
    if (std::exchange(stale_[block], 0) == 0) continue;
    view_.tops[block] = kernels.block_top(view_, block);
    clean_ = view_.tops[block] < INFINITY;
  }
  float top = clean_ ? kernels.highest(view_) : kDead;
  for (size_t block = 0; !clean_ && block < view_.blocks(); ++block) {
    if (const float own = kernels.block_top(view_, block); own < INFINITY) {
      top = std::max(top, own);
      continue;
    }
    for (size_t at = block * kBlock; at < (block + 1) * kBlock; ++at) {
      if (const float logit = At(view_, at); logit < INFINITY) top = std::max(top, logit);
    }
  }
  return top > floor_ ? top : kDead;
}

// Noise comes in blocks, so a slice that starts inside one is copied behind some dead tokens.
absl::Status Row::LoadSlice(Logits slice, size_t offset, Filters filters) {
  KBT_RETURN_IF_ERROR(CheckRow(slice));
  const size_t lead = offset % kBlock;
  if (lead > 0) {
    const size_t width = slice.dtype() == DType::kFloat32 ? 4 : 2;
    const uint16_t narrow = slice.dtype() == DType::kFloat16 ? 0xFC00 : 0xFF80;
    const void* dead = width == 4 ? static_cast<const void*>(&kDead) : &narrow;
    auto* padded = reinterpret_cast<char*>(padded_.Fit(2 * (lead + slice.size())));
    for (size_t i = 0; i < lead; ++i) std::memcpy(padded + i * width, dead, width);
    std::memcpy(padded + lead * width, slice.data(), slice.size() * width);
    slice = {padded, lead + slice.size(), slice.dtype()};
  }
  const auto skip = [&](std::span<const uint32_t>& words) {
    words = words.subspan(std::min(words.size(), (offset - lead) / 32));
  };
  if (filters.mask) skip(*filters.mask);
  if (filters.second_mask) skip(*filters.second_mask);
  std::ranges::for_each(filters.banned, skip);
  KBT_RETURN_IF_ERROR(Load(slice, 0, filters));
  base_ = static_cast<Token>(offset - lead);
  return absl::OkStatus();
}

// A short list becomes a full row whose other tokens are masked, and the scan skips their blocks.
absl::Status Row::Scatter(Logits list) {
  const std::span<const Token> ids = list.ids().value_or(std::span<const Token>());
  if (ids.size() != list.size()) {
    return Refuse("the short list has ", ids.size(), " ids but ", list.size(), " logits");
  }
  const auto [lowest, highest] = std::ranges::minmax(ids);
  KBT_RETURN_IF_ERROR(CheckId(lowest < 0 ? lowest : highest, vocab_size_, "the short list"));
  const size_t size = static_cast<size_t>(highest) + 1;
  float* logits = edits_.Fit(size);
  uint32_t* alive = alive_.Fit(size / 32);
  std::fill_n(alive, DivideUp(size, 32), 0);
  for (size_t i = 0; i < ids.size(); ++i) {
    const auto at = static_cast<size_t>(ids[i]);
    if (Has(alive, at)) return Refuse("the short list has token ", at, " twice");
    alive[at / 32] |= 1u << at % 32;
    logits[at] = list[i];
  }
  view_ = {.data = logits, .size = size, .alive = alive};
  return absl::OkStatus();
}

void Row::Restrict(std::span<const uint32_t> mask) {
  view_.size = std::min(view_.size, mask.size() * 32);
  if (view_.alive == nullptr) {
    view_.alive = mask.data();
    return;
  }
  for (size_t i = 0; i < DivideUp(view_.size, 32); ++i) alive_[i] = view_.alive[i] & mask[i];
  view_.alive = alive_.data();
}

void Row::Ban(std::span<const uint32_t> banned) {
  const size_t words = DivideUp(view_.size, 32);
  uint32_t* const alive = alive_.data();
  if (!view_.alive) {
    std::fill_n(alive, words, ~0u);
  } else if (view_.alive != alive) {
    std::copy_n(view_.alive, words, alive);
  }
  view_.alive = alive;
  for (size_t i = 0, end = std::min(words, banned.size()); i < end; ++i) alive[i] &= ~banned[i];
}

void Row::WriteOut(std::span<float> logits) const {
  ActiveKernels().write_out(view_, floor_, logits.data());
  std::ranges::fill(logits.subspan(view_.size), kDead);
}

void Row::BeginEdits() {
  std::fill_n(edited_.data(), view_.blocks() * (kBlock / 32), 0);
  std::fill_n(stale_.data(), view_.blocks(), 0);
  if (raw_ && raw_->tops == view_.tops)
    std::copy_n(view_.tops, RoundUp(view_.blocks(), 64), raw_->tops = raw_tops_.data());
  view_.edited = edited_.data();
  view_.edits = edits_.data();
}

// A floor cannot tell the dead tokens once an edit has taken a live one under it.
void Row::MaskTheFloor() {
  const float floor = std::exchange(floor_, kDead);
  if (floor == kDead) return;
  if (!view_.edited) BeginEdits();
  ActiveKernels().mark_above(view_, floor, alive_.data());
  view_.alive = alive_.data();
  view_.summed = {};
  for (float& top : std::span(view_.tops, view_.blocks())) top = top <= floor ? kDead : top;
}

absl::Status Row::Finish() {
  KBT_RETURN_IF_ERROR(FindBest());
  return best_.logit == kDead ? NoCandidate() : absl::OkStatus();
}

absl::Status Row::FindBest() {
  const Kernels& kernels = ActiveKernels();
  // What the scan objected to may since have been banned, so look at every block again.
  for (size_t block = 0; (view_.edited || !clean_) && block < view_.blocks(); ++block) {
    if (clean_ && stale_[block] == 0) continue;
    view_.tops[block] = kernels.block_top(view_, block);
    if (!(view_.tops[block] < INFINITY)) return FindBadLogit(block);
  }
  best_ = kernels.best(view_);
  if (best_.logit <= floor_) best_ = {kDead, 0};
  return absl::OkStatus();
}

absl::Status Row::FindBadLogit(size_t block) const {
  Token id = base_ + static_cast<Token>(block * kBlock);
  while (At(id) < INFINITY) ++id;
  const bool edited = view_.edited && Has(view_.edited, id - base_);
  return absl::Status(
      kBadLogit, absl::StrCat("bad_logit: token ", id, std::isnan(At(id)) ? " is NaN" : " is +inf",
                              edited ? " after its edits" : ""));
}

Spread SpreadOf(Logits logits, size_t vocab_size) {
  const size_t size =
      vocab_size == 0 || logits.ids() ? logits.size() : std::min(vocab_size, logits.size());
  Spread spread;
  for (size_t i = 0; i < size; ++i) spread = spread.With(Spread::Of(logits[i]));
  return spread;
}

}  // namespace kbt::internal
