#include "sampler/lazy_mask.h"

#include <algorithm>
#include <vector>

#include "sampler/internal/base/status.h"
#include "sampler/internal/lazy/lazy_draw.h"

namespace kbt {
namespace {

// Of the tokens that have a logit and that `mask` allows.
std::vector<Token> AllAllowed(Logits logits, size_t vocab_size, const LazyMask& allows, Mask mask) {
  size_t end = vocab_size > 0 ? vocab_size : kMaxVocabSize;
  if (mask) end = std::min(end, mask->size() * 32);
  std::vector<Token> ids;
  const auto listed = logits.ids();
  for (size_t i = 0; i < (listed ? listed->size() : logits.size()); ++i) {
    const size_t id = listed ? static_cast<size_t>((*listed)[i]) : i;
    if (id < end && (!mask || ((*mask)[id / 32] >> id % 32 & 1) != 0))
      ids.push_back(static_cast<Token>(id));
  }
  if (ids.empty()) return ids;
  std::vector<uint8_t> allowed(ids.size());
  allows(ids, allowed);
  size_t count = 0;
  for (size_t i = 0; i < ids.size(); ++i) {
    if (allowed[i] != 0) ids[count++] = ids[i];
  }
  ids.resize(count);
  return ids;
}

}  // namespace

std::vector<uint32_t> internal::EquivalentMask(const Sampler& sampler, Logits logits,
                                               const LazyMask& allows, Mask mask) {
  std::vector<Token> ids = AllowedLeaders(StateOf(sampler), logits, mask, allows);
  if (ids.empty()) ids = AllAllowed(logits, sampler.options().vocab_size, allows, mask);
  std::vector<uint32_t> words(ids.empty() ? 0 : std::ranges::max(ids) / 32 + 1);
  for (const Token id : ids) words[id / 32] |= 1u << id % 32;
  return words;
}

absl::StatusOr<Token> PeekLazily(Sampler& sampler, Logits logits, const LazyMask& allows,
                                 Mask mask) {
  if (!allows) return sampler.Peek(logits, mask);
  KBT_RETURN_IF_ERROR(internal::CheckRow(logits));
  KBT_RETURN_IF_ERROR(internal::CheckMask(mask, logits, sampler.options().vocab_size));
  internal::SamplerState& state = internal::StateOf(sampler);
  if (state.has_only_prefix_cuts) {
    if (const auto token = internal::DrawLazily(state, logits, mask, {.allows = &allows})) {
      state.peeked.reset();  // No stage that learns from a draw is on.
      return *token;
    }
  }
  return sampler.Peek(logits, internal::EquivalentMask(sampler, logits, allows, mask));
}

absl::StatusOr<Token> SampleLazily(Sampler& sampler, Logits logits, const LazyMask& allows,
                                   Mask mask) {
  KBT_ASSIGN_OR_RETURN(const Token token, PeekLazily(sampler, logits, allows, mask));
  KBT_RETURN_IF_ERROR(sampler.Push(token));
  return token;
}

}  // namespace kbt
