#ifndef KBT_SAMPLER_INTERNAL_DRAW_STAGES_H_
#define KBT_SAMPLER_INTERNAL_DRAW_STAGES_H_

#include <cstddef>

#include "sampler/internal/draw/candidates.h"
#include "sampler/internal/rules/formulas.h"
#include "sampler/internal/rules/noise.h"
#include "sampler/options.h"

namespace kbt::internal {

struct StageInputs {
  const Options& options;
  const Feedback& feedback;
  const Noise& noise;
  size_t vocab_size;
};

// Narrows the candidates as one stage defines. Adaptive-p cuts nothing; Step rewrites the row for
// it.
void Narrow(Stage stage, const StageInputs& inputs, Candidates& candidates);

}  // namespace kbt::internal

#endif  // KBT_SAMPLER_INTERNAL_DRAW_STAGES_H_
