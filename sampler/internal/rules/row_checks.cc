#include "sampler/internal/rules/row_checks.h"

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

absl::Status CheckSteps(size_t rows, size_t tokens, size_t masks) {
  if (rows != tokens) return Refuse("there are ", rows, " rows but ", tokens, " tokens");
  if (masks != 0 && masks != rows) return Refuse("there are ", masks, " masks for ", rows, " rows");
  return absl::OkStatus();
}

absl::Status NoCandidate() {
  return {kNoCandidate, "no_candidate: every token is -inf, masked out or banned"};
}

}  // namespace kbt::internal
