// Every key that concerns sampling in some engine. No other key's value is ever parsed into memory.

#ifndef KBT_SAMPLER_DIALECTS_KEYS_H_
#define KBT_SAMPLER_DIALECTS_KEYS_H_

#include <string_view>

#include "sampler/internal/base/json.h"

namespace kbt::internal {

bool IsSamplingKey(std::string_view key);

// Whether this is a sampling key, with a value that turns something on.
bool AsksForSampling(std::string_view key, const Json& value);

// Whether this is an object of sampling keys under a name that some API nests them in.
bool WrapsSamplingKeys(std::string_view key, const Json& value);

}  // namespace kbt::internal

#endif  // KBT_SAMPLER_DIALECTS_KEYS_H_
