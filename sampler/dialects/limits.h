// A host's limits: the options that a request may narrow, and never widen.

#ifndef KBT_SAMPLER_DIALECTS_LIMITS_H_
#define KBT_SAMPLER_DIALECTS_LIMITS_H_

#include <string_view>

#include "absl/status/status.h"
#include "sampler/options.h"

namespace kbt::internal {

// Whether Narrow merges this option, so that one owner's value never replaces another's.
bool IsLimit(std::string_view name);

// Leaves in `o` the narrower of each limit. Lists merge by id, and biases add.
absl::Status Narrow(const Options& limits, Options& o);

// Adding a bias is the one part of Narrow that cannot be repeated. This undoes it.
void TakeOutBiases(const Options& limits, Options& o);

// A reasoning budget forces tokens past every ban. So this refuses any that the limits forbid,
// unless the host itself named it.
absl::Status CheckForcedTokens(const Options& limits, const Options& hosts, const Options& o);

}  // namespace kbt::internal

#endif  // KBT_SAMPLER_DIALECTS_LIMITS_H_
