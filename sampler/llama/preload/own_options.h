// The operator's options, from `--kbt-options`.

#ifndef KBT_SAMPLER_LLAMA_PRELOAD_OWN_OPTIONS_H_
#define KBT_SAMPLER_LLAMA_PRELOAD_OWN_OPTIONS_H_

#include "absl/status/statusor.h"
#include "sampler/dialects.h"
#include "sampler/internal/base/json.h"

namespace kbt::preload {

// Valid options in kbt's dialect. Words and tags have become this vocabulary's ids, and a least
// length has its end tokens. With no vocabulary, it checks all that does not depend on one.
absl::StatusOr<internal::Json> OwnOptions(const Vocabulary* vocabulary);

bool HasOwnOptions();

}  // namespace kbt::preload

#endif  // KBT_SAMPLER_LLAMA_PRELOAD_OWN_OPTIONS_H_
