// All that one draw may take and give, beside its row and its token. The parts combine freely.
//
//   kbt::Logprobs logprobs;
//   auto token = sampler.Sample(row, {.allows = grammar, .logprobs = &logprobs});

#ifndef KBT_SAMPLER_DRAW_H_
#define KBT_SAMPLER_DRAW_H_

#include <functional>
#include <optional>
#include <span>

#include "sampler/logits.h"
#include "sampler/results.h"

namespace kbt {

// A stage of your own. It gets the tokens that are left, best first, with their logits after the
// processors and after any temperature so far, and rewrites those in place. -inf drops a token, and
// NaN or +inf fails the draw. It runs once a draw; docs/options.md says where.
using CustomStage = std::function<void(std::span<const Token> ids, std::span<double> logits)>;

// Neither function may change the sampler. If one throws, the sampler is as it was.
struct Draw {
  Mask mask = std::nullopt;

  // Gives the very results that its whole mask would. If top-k or min-p cuts first, or next after
  // top-p, it is asked only about the best tokens. So it is under top-p or temperature alone, for a
  // token and its raw logprobs. Tempered logprobs and a processed row ask it about every token.
  LazyMask allows = {};

  CustomStage stage = {};

  // What Sampler::Process and then your own processors have made of the row. The draw is from this,
  // and only raw logprobs are from the row itself. A processor may lift a ban, unless it is the
  // host's.
  std::optional<Logits> processed = {};

  // Logprobs are right to 1e-6. The raw scale reads masked and banned tokens too, so NaN there is
  // an error.
  LogprobRequest request = {};
  Logprobs* logprobs = nullptr;

  // The tokens that the draw chose among. Listing them by rank takes a sort.
  Listing listing = Listing::kByRank;
  Distribution* kept = nullptr;
};

namespace internal {
// A copy of a function would have its own state, and might allocate.
template <class Signature>
std::function<Signature> Borrow(const std::function<Signature>& function) {
  return function ? std::function<Signature>(std::cref(function)) : nullptr;
}
}  // namespace internal

}  // namespace kbt

#endif  // KBT_SAMPLER_DRAW_H_
