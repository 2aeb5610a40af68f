#ifndef KBT_SAMPLER_INTERNAL_DRAW_STAGES_H_
#define KBT_SAMPLER_INTERNAL_DRAW_STAGES_H_

#include <cstddef>
#include <optional>
#include <span>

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

double ChooseTemperature(const Options& options, Candidates& candidates);

// What the first of these stages to read the whole row will want from the scan, if any does. Top-p
// wants Z only if its cut has to be made, and not just be tested on the winner.
std::optional<SumRequest> SumsOfFirstCut(std::span<const Stage> stages, const StageInputs& inputs,
                                         bool lists_nucleus);

// Narrows the candidates as one stage defines. Step sees to adaptive-p and a custom stage, which
// rewrite the row.
void Narrow(Stage stage, const StageInputs& inputs, Candidates& candidates);

}  // namespace kbt::internal

#endif  // KBT_SAMPLER_INTERNAL_DRAW_STAGES_H_
