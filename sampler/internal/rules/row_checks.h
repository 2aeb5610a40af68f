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

// Refuses a mask that has a word for each token, and not a bit. Only the size is read of any other.
absl::Status CheckMask(Mask mask, size_t columns);  // 0 columns stands for an unknown number.
inline absl::Status CheckMask(Mask mask, Logits row, size_t vocab_size) {
  return mask ? CheckMask(mask, row.ids() ? vocab_size : row.size()) : absl::OkStatus();
}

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
