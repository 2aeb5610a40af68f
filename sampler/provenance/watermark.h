// Finds the mark that Options::watermark_key leaves in a text, with no model. docs/provenance.md
// says what it does and does not show. Bazel target //sampler/provenance.

#ifndef KBT_SAMPLER_PROVENANCE_WATERMARK_H_
#define KBT_SAMPLER_PROVENANCE_WATERMARK_H_

#include <cstddef>
#include <span>
#include <string_view>

#include "absl/status/statusor.h"
#include "sampler/batch.h"
#include "sampler/logits.h"

namespace kbt {

struct Detection {
  // A text written without the key looks this marked, in whole or in any passage, with a chance of
  // at most this. It may round to 0.
  double p_value = 1;
  size_t contexts = 0;  // The distinct runs of four tokens that had a token after them to score.

  // The passage that looks most marked, as places among the tokens. The end is one past its last.
  size_t begin = 0;
  size_t end = 0;

  bool is_marked() const { return p_value < 0.001; }
  // Whether no mark was found, in a text so short that one would mostly be missed.
  bool is_too_short() const { return !is_marked() && contexts < 16; }
};

// It finds marks of every version. `leave_out` is text that is no evidence, such as the prompt or a
// template: a token is not scored if its context occurs there. An executor shares out the subkeys
// to try.
absl::StatusOr<Detection> DetectWatermark(std::span<const Token> tokens, std::string_view key,
                                          std::span<const Token> leave_out = {},
                                          const Executor& executor = {});

}  // namespace kbt

#endif  // KBT_SAMPLER_PROVENANCE_WATERMARK_H_
