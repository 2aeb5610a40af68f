// The part of a host's policy that a draw applies: its bans, biases and allowed ids. The lists can
// be long, so they are prepared once and shared, and no request copies them.

#ifndef KBT_SAMPLER_INTERNAL_RULES_POLICY_H_
#define KBT_SAMPLER_INTERNAL_RULES_POLICY_H_

#include <algorithm>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "sampler/internal/rules/bans.h"
#include "sampler/options.h"

namespace kbt::internal {

struct Policy {
  Options limits;      // Its biases and banned sequences are sorted by their last id.
  std::string record;  // All of the policy, as JSON.

  // Of the limits.
  std::optional<std::vector<uint32_t>> allowed;
  Bans bans;
  Token highest_id = -1;
  uint64_t digest = 0;
};

inline const Policy* PolicyOf(const Options& options) { return options.host_options.policy.get(); }

// The entries of one of a policy's lists that act on this token.
template <class Entry>
auto ActingOn(Token id, const std::vector<Entry>& sorted) {
  return std::ranges::equal_range(sorted, id, {}, kLastId);
}

}  // namespace kbt::internal

#endif  // KBT_SAMPLER_INTERNAL_RULES_POLICY_H_
