// One step's best tokens, and what its settings would keep of them at other temperatures.

#ifndef KBT_SAMPLER_STUDY_LADDER_H_
#define KBT_SAMPLER_STUDY_LADDER_H_

#include <cstddef>

#include "absl/status/statusor.h"
#include "sampler/sampler.h"
#include "sampler/study/page.h"

namespace kbt::study {

// As Sampler::Explain, with this temperature in place of whichever the options set or choose.
absl::StatusOr<Explanation> ExplainAt(Sampler sampler, Logits row, Mask mask, double temperature);

// The first `count` ranks of a plain row, with their logprobs at this temperature. At 0, tied
// maxima share the probability, as they do in the ensemble.
absl::StatusOr<Logprobs> BestTokens(Logits row, size_t count, double temperature);

// For the study's page, in lists and to four digits, since there is one for each token of a text:
//
//   rungs: [id, rank, energy above the best], for the best tokens and the drawn one
//   stops: [T, -ln p of the best, entropy before, after, first rank kept, [[stage, left, mass]...]]
absl::StatusOr<Json> Ladder(const Sampler& sampler, Logits row, Mask mask, const Explanation& own,
                            Token drawn);

double FourDigits(double value);

}  // namespace kbt::study

#endif  // KBT_SAMPLER_STUDY_LADDER_H_
