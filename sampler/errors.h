// The status codes of kbt. A call that fails leaves its object as it was, and its message names
// the cause. Nothing aborts or prints.

#ifndef KBT_SAMPLER_ERRORS_H_
#define KBT_SAMPLER_ERRORS_H_

#include "absl/status/status.h"

namespace kbt {

// A setting, a token id or the shape of a row is wrong.
inline constexpr absl::StatusCode kBadArgument = absl::StatusCode::kInvalidArgument;

// A live token's logit is NaN or +inf: the model, or an edit, overflowed.
inline constexpr absl::StatusCode kBadLogit = absl::StatusCode::kDataLoss;

// No token is alive: the row, the mask and the bans leave nothing between them.
inline constexpr absl::StatusCode kNoCandidate = absl::StatusCode::kNotFound;

// No finite positive temperature, or scaling, does what was asked.
inline constexpr absl::StatusCode kNoSolution = absl::StatusCode::kOutOfRange;

}  // namespace kbt

#endif  // KBT_SAMPLER_ERRORS_H_
