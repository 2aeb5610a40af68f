// What every back end asks of a row.

#ifndef KBT_SAMPLER_INTERNAL_RULES_ROW_CHECKS_H_
#define KBT_SAMPLER_INTERNAL_RULES_ROW_CHECKS_H_

#include <cstddef>
#include <cstdint>
#include <span>

#include "absl/status/status.h"
#include "sampler/logits.h"

namespace kbt::internal {

// Whether the view can be read at all.
absl::Status CheckRow(Logits logits);
absl::Status CheckLength(size_t size, size_t vocab_size);  // A `vocab_size` of 0 takes any.
absl::Status NoCandidate();

// For callers in whose language a list of ids has the type of a mask. Whether these words are far
// more likely to be ids than to be the bitmask of a row of this length.
bool LooksLikeIds(std::span<const uint32_t> words, size_t columns);
constexpr bool IsFarShorter(size_t words, size_t columns) {
  return words > 0 && 64 * words < columns;
}

// For a given text: a row for each token, and a mask for each or none.
absl::Status CheckSteps(size_t rows, size_t tokens, size_t masks);

}  // namespace kbt::internal

#endif  // KBT_SAMPLER_INTERNAL_RULES_ROW_CHECKS_H_
