// A choice between two tokens, or two sets of them, as rerankers and judges score it.
// docs/two-token.md teaches this module. Bazel target //sampler/two_token.

#ifndef KBT_SAMPLER_TWO_TOKEN_YES_NO_H_
#define KBT_SAMPLER_TWO_TOKEN_YES_NO_H_

#include <cmath>
#include <span>

#include "absl/status/statusor.h"
#include "sampler/errors.h"
#include "sampler/logits.h"

namespace kbt {

// The softmax of the two logits (0, log_odds), at the second.
inline double Sigmoid(double log_odds) {
  const double rarer = std::exp(-std::abs(log_odds));
  return (log_odds < 0 ? rarer : 1) / (1 + rarer);
}

struct YesNo {
  double log_odds = 0;     // Rank by this: it never saturates. Infinite if one side is dead.
  double probability = 0;  // Of yes, given that the token is in one of the sets.
};

// Reads only the tokens named, from a full row. The sets are not empty and share no id.
// The temperature is not 0.
absl::StatusOr<YesNo> ScoreYesNo(Logits logits, std::span<const Token> yes,
                                 std::span<const Token> no, double temperature = 1);

}  // namespace kbt

#endif  // KBT_SAMPLER_TWO_TOKEN_YES_NO_H_
