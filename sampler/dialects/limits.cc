#include "sampler/dialects/limits.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <set>
#include <span>
#include <vector>

#include "sampler/internal/base/status.h"
#include "sampler/sampler.h"

namespace kbt::internal {
namespace {

// For TokenBias and SequenceBias.
template <class Key, class Bias>
void AddBiases(const std::vector<Bias>& from, double sign, std::vector<Bias>& to) {
  if (from.empty()) return;
  std::map<Key, size_t> places;
  for (size_t i = 0; const auto& [key, bias] : to) places.try_emplace(key, i++);
  for (const auto& [key, bias] : from) {
    if (sign < 0 && bias == -INFINITY) continue;  // The request may have banned it too.
    const auto [place, is_new] = places.try_emplace(key, to.size());
    if (is_new) to.push_back({key, 0});
    to[place->second].bias += sign * bias;
  }
  std::erase_if(to, [](const Bias& entry) { return entry.bias == 0; });
}

void NarrowShortOnes(const Options& limits, Options& o) {
  if (limits.vocab_size != 0 && (o.vocab_size == 0 || o.vocab_size > limits.vocab_size))
    o.vocab_size = limits.vocab_size;
  o.mask_floor = std::max(o.mask_floor, limits.mask_floor);
  Unite(limits.eos_token_ids, o.eos_token_ids);
}

absl::Status NoneIsAllowed() { return Refuse("allowed_token_ids: the host allows none of them"); }

// If the host could forbid the last of these tokens, after some history and the others: how many of
// them the longest such ban covers. Otherwise 0.
size_t LongestBan(const Host& host, const Options& o, std::span<const Token> text) {
  const Token id = text.back();
  const Options& overrides = host.overrides.values;
  const bool holds_ends_back = overrides.min_new_tokens > 0 || overrides.min_length > 0;
  size_t longest = !Allows(host.allowed, id) ||
                   std::ranges::count(host.limits.banned_first_token_ids, id) > 0 ||
                   (holds_ends_back && std::ranges::count(o.eos_token_ids, id) > 0);
  const auto note = [&](std::span<const Token> banned, double bias = -INFINITY) {
    const size_t shared = std::min(banned.size(), text.size());
    if (bias == -INFINITY && std::ranges::equal(banned.last(shared), text.last(shared)))
      longest = std::max(longest, shared);
  };
  for (const auto& ids : ActingOn(id, host.limits.banned_sequences)) note(ids);
  for (const auto& entry : ActingOn(id, host.limits.logit_bias)) note(IdsOf(entry), entry.bias);
  for (const auto& entry : ActingOn(id, host.limits.sequence_bias)) note(entry.ids, entry.bias);
  return longest;
}

}  // namespace

bool IsLimit(const Field& field) {
  constexpr std::string_view kLimits[] = {
      "vocab_size",       "mask_floor",    "allowed_token_ids",      "logit_bias",
      "banned_sequences", "sequence_bias", "banned_first_token_ids", "eos_token_ids"};
  return std::ranges::count(kLimits, field.name) > 0;
}

bool IsOrdinary(const Field& field) {
  return !IsLimit(field) && field.name != "watermark_key" && field.role != Role::kRecord;
}

absl::Status Narrow(const Options& limits, Options& o) {
  NarrowShortOnes(limits, o);
  AddBiases<Token>(limits.logit_bias, 1, o.logit_bias);
  AddBiases<std::vector<Token>>(limits.sequence_bias, 1, o.sequence_bias);
  Unite(limits.banned_sequences, o.banned_sequences);
  if (std::ranges::any_of(limits.banned_sequences, [](const auto& ids) { return ids.size() > 1; }))
    o.banned_sequences_see_prompt |= limits.banned_sequences_see_prompt;
  Unite(limits.banned_first_token_ids, o.banned_first_token_ids);
  if (!o.allowed_token_ids) {
    o.allowed_token_ids = limits.allowed_token_ids;
  } else if (limits.allowed_token_ids) {
    const std::set<Token> allowed(limits.allowed_token_ids->begin(),
                                  limits.allowed_token_ids->end());
    const auto is_forbidden = [&](Token id) { return !allowed.contains(id); };
    if (std::erase_if(*o.allowed_token_ids, is_forbidden) > 0 && o.allowed_token_ids->empty())
      return NoneIsAllowed();
  }
  return absl::OkStatus();
}

void TakeOutBiases(const Options& limits, Options& o) {
  AddBiases<Token>(limits.logit_bias, -1, o.logit_bias);
  AddBiases<std::vector<Token>>(limits.sequence_bias, -1, o.sequence_bias);
}

absl::Status Bind(const std::shared_ptr<const Host>& host, Options& o) {
  o.host_options.policy = host->record.empty() ? nullptr : host;
  NarrowShortOnes(host->limits, o);
  // A request that narrows the vocabulary need not know which ids the host has named.
  if (o.vocab_size != host->limits.vocab_size)
    o.skips_absent_ids |= host->highest_id >= o.vocab_size;
  const auto is_allowed = [&](Token id) { return Allows(host->allowed, id); };
  const auto& ids = o.allowed_token_ids;
  return !ids || ids->empty() || std::ranges::any_of(*ids, is_allowed) ? absl::OkStatus()
                                                                       : NoneIsAllowed();
}

absl::Status CheckForcedTokens(const Host& host, const Options& o) {
  const auto is_hosts = [&](std::vector<Token> Options::* part) {
    return o.*part == host.own.values.*part || o.*part == host.overrides.values.*part;
  };
  // A budget of 0 forces its tokens straight after the start, unless the prompt opened the block.
  for (const bool follows_start : {false, true}) {
    if (o.reasoning_budget < 0 || (follows_start && o.reasoning_budget > 0)) break;
    std::vector<Token> text = follows_start ? o.reasoning_start : std::vector<Token>();
    size_t since_request = is_hosts(&Options::reasoning_start) || !follows_start ? kMaxHistory : 0;
    for (const auto part : {&Options::reasoning_message, &Options::reasoning_end}) {
      for (const Token id : o.*part) {
        text.push_back(id);
        since_request = is_hosts(part) ? since_request + 1 : 0;
        if (LongestBan(host, o, text) > since_request)
          return Refuse("reasoning_budget would force token ", id, ", which the host forbids");
      }
    }
  }
  return absl::OkStatus();
}

}  // namespace kbt::internal
