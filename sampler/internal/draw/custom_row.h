// The tokens that a draw's own stage saw, with the logits that it gave them.

#ifndef KBT_SAMPLER_INTERNAL_DRAW_CUSTOM_ROW_H_
#define KBT_SAMPLER_INTERNAL_DRAW_CUSTOM_ROW_H_

#include <cstddef>
#include <span>

#include "absl/status/status.h"
#include "sampler/draw.h"
#include "sampler/internal/draw/candidates.h"

namespace kbt::internal {

class CustomRow {
 public:
  // Shows the candidates to the stage, and makes its result the candidates. A logit that it leaves
  // at or under `floor`, measured from the best, is a finite mask.
  absl::Status Run(const CustomStage& stage, float floor, Candidates& candidates);

  float At(Token id) const;  // As Row::At.

 private:
  size_t size_ = 0;
  Buffer<Token> ids_;  // Rising.
  Buffer<float> logits_;
  Buffer<float> tops_;
  Sorter sorter_;
  Buffer<Token> ranked_ids_;
  Buffer<double> ranked_logits_;
};

}  // namespace kbt::internal

#endif  // KBT_SAMPLER_INTERNAL_DRAW_CUSTOM_ROW_H_
