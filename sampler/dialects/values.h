// Each type that an option can have, read from JSON. The caller adds the key to an error.

#ifndef KBT_SAMPLER_DIALECTS_VALUES_H_
#define KBT_SAMPLER_DIALECTS_VALUES_H_

#include <cstdint>
#include <optional>
#include <string>
#include <type_traits>
#include <vector>

#include "absl/status/status.h"
#include "sampler/internal/base/json.h"
#include "sampler/internal/base/status.h"
#include "sampler/options.h"

namespace kbt::internal {

inline constexpr std::string_view kIdsNotText =
    "token ids, not text (tokenize it, or use a dialect with a vocabulary)";

absl::Status Expected(std::string_view kind, const Json& value);

absl::Status FromJson(const Json& value, bool& out);
absl::Status FromJson(const Json& value, double& out);
absl::Status FromJson(const Json& value, Token& out);
absl::Status FromJson(const Json& value, int64_t& out);
absl::Status FromJson(const Json& value, uint64_t& out);
absl::Status FromJson(const Json& value, std::string& out);
absl::Status FromJson(const Json& value, Stage& out);
absl::Status FromJson(const Json& value, TokenBias& out);               // [id, bias]
absl::Status FromJson(const Json& value, SequenceBias& out);            // [[ids], bias]
absl::Status FromJson(const Json& value, std::vector<TokenBias>& out);  // Or {"id": bias}.
absl::Status FromJson(const Json& value, BreakerSet& out);              // [[firsts], [[tail], ...]]
absl::Status FromJson(const Json& value, HostOptions& out);             // In host.cc.

// A number, or for a ban "-inf" or false, since JSON has no infinity.
absl::Status BiasFromJson(const Json& value, double& out);

template <class T>
absl::Status FromJson(const Json& value, std::vector<T>& out) {
  if (std::is_same_v<T, Token> && value.is_string()) return Expected(kIdsNotText, value);
  if (!value.is_array()) return Expected("a list", value);
  out.assign(value.size(), {});
  for (size_t i = 0; i < out.size(); ++i) KBT_RETURN_IF_ERROR(FromJson(value[i], out[i]));
  return absl::OkStatus();
}

template <class T>
absl::Status FromJson(const Json& value, std::optional<T>& out) {
  return FromJson(value, out.emplace());
}

}  // namespace kbt::internal

#endif  // KBT_SAMPLER_DIALECTS_VALUES_H_
