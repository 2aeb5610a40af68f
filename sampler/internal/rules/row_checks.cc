#include "sampler/internal/rules/row_checks.h"

#include <algorithm>
#include <set>

#include "sampler/errors.h"
#include "sampler/internal/base/status.h"

namespace kbt::internal {

absl::Status CheckRow(Logits logits) {
  if (logits.size() == 0) return Refuse("the row is empty");
  if (logits.data() == nullptr) return Refuse("the row is a null pointer");
  if (logits.dtype() > DType::kBFloat16) return Refuse("the row's type is unknown");
  return absl::OkStatus();
}

absl::Status CheckLength(size_t size, size_t vocab_size) {
  if (size < vocab_size) {
    return Refuse("the row has ", size, " logits, fewer than vocab_size ", vocab_size);
  }
  if (vocab_size == 0 && size > kMaxVocabSize) {
    return Refuse("the row has ", size, " logits; the limit is ", kMaxVocabSize);
  }
  return absl::OkStatus();
}

// The row may be padded, so such a mask need not be as long. For a very short row, a few spare
// words are no sign.
absl::Status CheckMask(Mask mask, size_t columns) {
  if (!mask || columns <= 32 || 2 * mask->size() < columns || std::ranges::max(*mask) != 1)
    return absl::OkStatus();
  return Refuse("the mask has a 0 or 1 in each of ", mask->size(), " words; pack it into ",
                (columns + 31) / 32, ", with a bit for each token");
}

// A real mask has words that are 0, that repeat, or that have a high bit, so this mostly stops
// early.
bool LooksLikeIds(std::span<const uint32_t> words, size_t columns) {
  const bool is_short = IsFarShorter(words.size(), columns);
  size_t zeros = 0;
  for (const uint32_t word : words) {
    zeros += word == 0;
    if (zeros > 1 || word >= (is_short ? kMaxVocabSize : columns)) return false;
  }
  if (is_short) return true;
  if (constexpr size_t kFew = 8; words.size() < kFew && words.size() <= (columns + 31) / 32)
    return false;
  return std::set(words.begin(), words.end()).size() == words.size();
}

absl::Status CheckSteps(size_t rows, size_t tokens, size_t masks) {
  if (rows != tokens) return Refuse("there are ", rows, " rows but ", tokens, " tokens");
  if (masks != 0 && masks != rows) return Refuse("there are ", masks, " masks for ", rows, " rows");
  return absl::OkStatus();
}

absl::Status NoCandidate() {
  return {kNoCandidate,
          "no_candidate: every token is -inf, masked out or banned; a logit such as -1e4 or -1e9 "
          "counts as a mask"};
}

}  // namespace kbt::internal
