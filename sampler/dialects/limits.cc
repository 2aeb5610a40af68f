#include "sampler/dialects/limits.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <set>
#include <span>
#include <vector>

#include "sampler/internal/base/status.h"

namespace kbt::internal {
namespace {

template <class T>
void Unite(const std::vector<T>& from, std::vector<T>& to) {
  if (from.empty()) return;
  std::set<T> present(to.begin(), to.end());
  for (const T& item : from) {
    if (present.insert(item).second) to.push_back(item);
  }
}

// For TokenBias and SequenceBias. A ban is never taken out.
template <class Key, class Bias>
void AddBiases(const std::vector<Bias>& from, double sign, std::vector<Bias>& to) {
  if (from.empty()) return;
  std::map<Key, size_t> places;
  for (size_t i = 0; const auto& [key, bias] : to) places.try_emplace(key, i++);
  for (const auto& [key, bias] : from) {
    const auto [place, is_new] = places.try_emplace(key, to.size());
    if (is_new) to.push_back({key, 0});
    to[place->second].bias += bias == -INFINITY ? bias : sign * bias;
  }
  std::erase_if(to, [](const Bias& entry) { return entry.bias == 0; });
}

// Whether the limits could forbid the last of these tokens, after some history and the others.
bool MayForbid(const Options& limits, std::span<const Token> text) {
  const Token id = text.back();
  const auto ends_text = [&](std::span<const Token> banned) {
    const size_t shared = std::min(banned.size(), text.size());
    return std::ranges::equal(banned.last(shared), text.last(shared));
  };
  return (limits.allowed_token_ids && std::ranges::count(*limits.allowed_token_ids, id) == 0) ||
         std::ranges::count(limits.logit_bias, TokenBias{id, -INFINITY}) > 0 ||
         std::ranges::count(limits.banned_first_token_ids, id) > 0 ||
         std::ranges::any_of(limits.banned_sequences, ends_text) ||
         std::ranges::any_of(limits.sequence_bias, [&](const SequenceBias& entry) {
           return entry.bias == -INFINITY && ends_text(entry.ids);
         });
}

}  // namespace

bool IsLimit(std::string_view name) {
  constexpr std::string_view kLimits[] = {
      "vocab_size",       "mask_floor",    "allowed_token_ids",      "logit_bias",
      "banned_sequences", "sequence_bias", "banned_first_token_ids", "eos_token_ids"};
  return std::ranges::count(kLimits, name) > 0;
}

absl::Status Narrow(const Options& limits, Options& o) {
  if (limits.vocab_size != 0 && (o.vocab_size == 0 || o.vocab_size > limits.vocab_size))
    o.vocab_size = limits.vocab_size;
  o.mask_floor = std::max(o.mask_floor, limits.mask_floor);
  AddBiases<Token>(limits.logit_bias, 1, o.logit_bias);
  AddBiases<std::vector<Token>>(limits.sequence_bias, 1, o.sequence_bias);
  Unite(limits.banned_sequences, o.banned_sequences);
  if (std::ranges::any_of(limits.banned_sequences, [](const auto& ids) { return ids.size() > 1; }))
    o.banned_sequences_see_prompt |= limits.banned_sequences_see_prompt;
  Unite(limits.banned_first_token_ids, o.banned_first_token_ids);
  Unite(limits.eos_token_ids, o.eos_token_ids);
  if (!o.allowed_token_ids) {
    o.allowed_token_ids = limits.allowed_token_ids;
  } else if (limits.allowed_token_ids) {
    const std::set<Token> allowed(limits.allowed_token_ids->begin(),
                                  limits.allowed_token_ids->end());
    const auto is_forbidden = [&](Token id) { return !allowed.contains(id); };
    if (std::erase_if(*o.allowed_token_ids, is_forbidden) > 0 && o.allowed_token_ids->empty())
      return Refuse("allowed_token_ids: the host allows none of them");
  }
  return absl::OkStatus();
}

void TakeOutBiases(const Options& limits, Options& o) {
  AddBiases<Token>(limits.logit_bias, -1, o.logit_bias);
  AddBiases<std::vector<Token>>(limits.sequence_bias, -1, o.sequence_bias);
}

absl::Status CheckForcedTokens(const Options& limits, const Options& hosts, const Options& o) {
  if (o.reasoning_budget < 0) return absl::OkStatus();
  std::vector<Token> forced;
  for (const auto part : {&Options::reasoning_message, &Options::reasoning_end}) {
    for (const Token id : o.*part) {
      forced.push_back(id);
      if (o.*part != hosts.*part && MayForbid(limits, forced))
        return Refuse("reasoning_budget would force token ", id, ", which the host forbids");
    }
  }
  return absl::OkStatus();
}

}  // namespace kbt::internal
