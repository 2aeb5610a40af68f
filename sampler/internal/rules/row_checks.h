// What every back end asks of a row.

#ifndef KBT_SAMPLER_INTERNAL_RULES_ROW_CHECKS_H_
#define KBT_SAMPLER_INTERNAL_RULES_ROW_CHECKS_H_

#include <cstddef>

#include "absl/status/status.h"
#include "sampler/logits.h"

namespace kbt::internal {

// Whether the view can be read at all.
absl::Status CheckRow(Logits logits);
absl::Status CheckLength(size_t size, size_t vocab_size);  // A `vocab_size` of 0 takes any.
absl::Status NoCandidate();

// For a given text: a row for each token, and a mask for each or none.
absl::Status CheckSteps(size_t rows, size_t tokens, size_t masks);

}  // namespace kbt::internal

#endif  // KBT_SAMPLER_INTERNAL_RULES_ROW_CHECKS_H_
