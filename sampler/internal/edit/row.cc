#include "sampler/internal/edit/row.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <utility>

#include "absl/strings/str_cat.h"
#include "sampler/errors.h"
#include "sampler/internal/base/status.h"

namespace kbt::internal {

absl::Status Row::Load(Logits logits, size_t vocab_size, const Filters& filters) {
  KBT_RETURN_IF_ERROR(CheckRow(logits));
  view_ = {.data = logits.data(), .type = logits.dtype(), .size = logits.size()};
  base_ = 0;
  if (logits.ids()) {
    vocab_size_ = vocab_size > 0 ? vocab_size : kMaxVocabSize;
    KBT_RETURN_IF_ERROR(Scatter(logits));
  } else {
    view_.size = vocab_size_ = vocab_size > 0 ? vocab_size : logits.size();
    KBT_RETURN_IF_ERROR(CheckLength(logits.size(), vocab_size));
  }
  edits_.Fit(view_.size);
  edited_.Fit(view_.size / 32);
  alive_.Fit(view_.size / 32);
  stale_.Fit(view_.blocks());
  view_.tops = tops_.Fit(view_.blocks());
  most_alive_ = std::min(view_.size, logits.size());
  masked_ = filters.mask || filters.second_mask || filters.floor != kDead;
  if (filters.mask) Restrict(*filters.mask);
  if (filters.second_mask) Restrict(*filters.second_mask);
  if (filters.floor != kDead) {
    ActiveKernels().mark_above(view_, filters.floor, alive_.data());
    view_.alive = alive_.data();
  }
  clean_ = ActiveKernels().scan(view_);
  floor_ = kDead;
  return absl::OkStatus();
}

float Row::FindTop() {
  const Kernels& kernels = ActiveKernels();
  for (size_t block = 0; view_.edited && clean_ && block < view_.blocks(); ++block) {
    if (std::exchange(stale_[block], 0) == 0) continue;
    view_.tops[block] = kernels.block_top(view_, block);
    clean_ = view_.tops[block] < INFINITY;
  }
  if (clean_) return kernels.highest(view_);
  float top = kDead;
  for (size_t block = 0; block < view_.blocks(); ++block) {
    if (const float own = kernels.block_top(view_, block); own < INFINITY) {
      top = std::max(top, own);
      continue;
    }
    for (size_t at = block * kBlock; at < (block + 1) * kBlock; ++at) {
      if (const float logit = At(view_, at); logit < INFINITY) top = std::max(top, logit);
    }
  }
  return top;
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
  for (Mask* m : {&filters.mask, &filters.second_mask}) {
    if (*m) *m = (*m)->subspan(std::min((*m)->size(), (offset - lead) / 32));
  }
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

void Row::WriteOut(std::span<float> logits) const {
  ActiveKernels().write_out(view_, floor_, logits.data());
  std::ranges::fill(logits.subspan(view_.size), kDead);
}

void Row::BeginEdits() {
  std::fill_n(edited_.data(), view_.blocks() * (kBlock / 32), 0);
  std::fill_n(stale_.data(), view_.blocks(), 0);
  view_.edited = edited_.data();
  view_.edits = edits_.data();
}

// An edit is about to take a live token under the floor, which then cannot tell the dead ones.
void Row::MaskTheFloor() {
  ActiveKernels().mark_above(view_, std::exchange(floor_, kDead), alive_.data());
  view_.alive = alive_.data();
  std::fill_n(stale_.data(), view_.blocks(), 1);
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
  const size_t size = vocab_size == 0 || logits.ids() ? logits.size() : vocab_size;
  Spread spread;
  for (size_t i = 0; i < size; ++i) spread = spread.With(Spread::Of(logits[i]));
  return spread;
}

}  // namespace kbt::internal
