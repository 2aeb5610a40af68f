#ifndef KBT_SAMPLER_INTERNAL_DRAW_STAGES_H_
#define KBT_SAMPLER_INTERNAL_DRAW_STAGES_H_

#include <cstddef>

#include "sampler/internal/draw/window.h"
#include "sampler/internal/rules/clocks.h"
#include "sampler/internal/rules/formulas.h"
#include "sampler/options.h"

namespace kbt::internal {

struct StageInputs {
  const Options& options;
  const Feedback& feedback;
  const Clocks& clocks;
  size_t vocab_size;
};

// Narrows the window as one stage defines. Adaptive-p cuts nothing; Step rewrites the row for it.
void Narrow(Stage stage, const StageInputs& inputs, Window& window);

}  // namespace kbt::internal

#endif  // KBT_SAMPLER_INTERNAL_DRAW_STAGES_H_
