// nlohmann_json, with a status in place of its exceptions.

#ifndef KBT_SAMPLER_INTERNAL_BASE_JSON_H_
#define KBT_SAMPLER_INTERNAL_BASE_JSON_H_

#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "nlohmann/json.hpp"

namespace kbt::internal {

using Json = nlohmann::json;

inline constexpr int kMaxJsonDepth = 256;

absl::StatusOr<Json> ParseJson(std::string_view text);
absl::StatusOr<Json> ParseObject(std::string_view text);

// An object whose "format" and "version" are these.
absl::StatusOr<Json> ParseVersioned(std::string_view text, const char* format, int version);

// A value, briefly, for an error message.
std::string Describe(const Json& value);

}  // namespace kbt::internal

#endif  // KBT_SAMPLER_INTERNAL_BASE_JSON_H_
