// The fields of Options by name.

#ifndef KBT_SAMPLER_DIALECTS_FIELDS_H_
#define KBT_SAMPLER_DIALECTS_FIELDS_H_

#include <string_view>

#include "absl/status/status.h"
#include "sampler/internal/base/json.h"
#include "sampler/internal/rules/option_table.h"
#include "sampler/options.h"

namespace kbt::internal {

// The version of options, and of a saved sampler, that this release writes.
inline constexpr int kLatestFormat = 4;

absl::Status UnknownOption(std::string_view name);

Json ValueOf(const Options& options, const Field& field);

// Null sets the default. On an error, the field stays as it was.
absl::Status SetField(Options& options, const Field& field, const Json& value);

}  // namespace kbt::internal

#endif  // KBT_SAMPLER_DIALECTS_FIELDS_H_
