#ifndef KBT_SAMPLER_INTERNAL_STAGES_H_
#define KBT_SAMPLER_INTERNAL_STAGES_H_

#include <cstddef>

#include "sampler/internal/clocks.h"
#include "sampler/internal/formulas.h"
#include "sampler/internal/window.h"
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

#endif  // KBT_SAMPLER_INTERNAL_STAGES_H_
