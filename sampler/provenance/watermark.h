// Finds the mark that Options::watermark_key leaves in a text, with no model. docs/provenance.md
// says what it does and does not show. Bazel target //sampler/provenance.

#ifndef KBT_SAMPLER_PROVENANCE_WATERMARK_H_
#define KBT_SAMPLER_PROVENANCE_WATERMARK_H_

#include <cstddef>
#include <span>
#include <string_view>

#include "absl/status/statusor.h"
#include "sampler/logits.h"

namespace kbt {

struct Detection {
  // The chance that a text written without the key looks this marked. It may round to 0.
  double p_value = 1;
  size_t contexts = 0;  // The distinct runs of four tokens that had a token after them to score.
};

absl::StatusOr<Detection> DetectWatermark(std::span<const Token> tokens, std::string_view key);

}  // namespace kbt

#endif  // KBT_SAMPLER_PROVENANCE_WATERMARK_H_
