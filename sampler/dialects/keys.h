// Every key that concerns sampling in some engine. No other key's value is ever parsed into memory.

#ifndef KBT_SAMPLER_DIALECTS_KEYS_H_
#define KBT_SAMPLER_DIALECTS_KEYS_H_

#include <string>
#include <string_view>
#include <vector>

#include "sampler/internal/base/json.h"

namespace kbt::internal {

bool IsSamplingKey(std::string_view key);

// Whether this is a sampling key, with a value that turns something on.
bool AsksForSampling(std::string_view key, const Json& value);

struct SamplingKeys {
  Document document;                // An object with the keys that concern sampling.
  std::vector<std::string> others;  // The names of the rest, of which kbt's own dialect has none.
};
absl::StatusOr<SamplingKeys> ParseSamplingKeys(std::string_view json, bool is_own_dialect);

}  // namespace kbt::internal

#endif  // KBT_SAMPLER_DIALECTS_KEYS_H_
