// The plain softmax, with the sampler's own kernels. The maximum is subtracted first, so no
// finite row overflows. All fail as Sampler::Sample does (errors.h).

#ifndef KBT_SAMPLER_SOFTMAX_H_
#define KBT_SAMPLER_SOFTMAX_H_

#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "sampler/errors.h"
#include "sampler/logits.h"

namespace kbt {

// exp(logit / T) / Z for each entry of the row, in its order. The range of T is that of
// Options::temperature, and at 0 the first rank has it all.
absl::StatusOr<std::vector<double>> Softmax(Logits logits, double temperature = 1);

// ln Z, where Z is the sum of exp(logit / T). T is not 0.
absl::StatusOr<double> LogSumExp(Logits logits, double temperature = 1);

// The logprob of tokens[i] under rows[i], as for the perplexity of a text, to 1e-6. T is not 0. For
// the logprobs after penalties and cuts, see Sampler::Score.
absl::StatusOr<std::vector<double>> ScoreTokens(std::span<const Logits> rows,
                                                std::span<const Token> tokens,
                                                double temperature = 1);

}  // namespace kbt

#endif  // KBT_SAMPLER_SOFTMAX_H_
