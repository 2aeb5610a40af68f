// A host's limits: the options that a request may narrow, and never widen.

#ifndef KBT_SAMPLER_DIALECTS_LIMITS_H_
#define KBT_SAMPLER_DIALECTS_LIMITS_H_

#include <memory>
#include <set>
#include <vector>

#include "absl/status/status.h"
#include "sampler/dialects/host.h"
#include "sampler/internal/rules/option_table.h"

namespace kbt::internal {

// Whether one owner's value joins another's, or else simply replaces it. The key does neither.
bool IsLimit(const Field& field);
bool IsOrdinary(const Field& field);

template <class T>
void Unite(const std::vector<T>& from, std::vector<T>& to) {
  if (from.empty()) return;
  std::set<T> present(to.begin(), to.end());
  for (const T& item : from) {
    if (present.insert(item).second) to.push_back(item);
  }
}

// Leaves in `o` the narrower of each limit. Lists merge by id, and biases add.
absl::Status Narrow(const Options& limits, Options& o);
void TakeOutBiases(const Options& limits, Options& o);

// Puts a request's options under the host's limits. The long lists stay in the policy, and a draw
// applies them from there.
absl::Status Bind(const std::shared_ptr<const Host>& host, Options& o);

// A reasoning budget forces tokens past every ban. So this refuses any that the host forbids,
// unless the host itself named all that the ban covers.
absl::Status CheckForcedTokens(const Host& host, const Options& o);

}  // namespace kbt::internal

#endif  // KBT_SAMPLER_DIALECTS_LIMITS_H_
