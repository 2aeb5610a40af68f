// Draws under a mask that is costly to compute, such as a grammar that tests tokens one by one.
//
//   auto token = kbt::SampleLazily(sampler, logits, [&](auto ids, auto allowed) {
//     for (size_t i = 0; i < ids.size(); ++i) allowed[i] = grammar.Allows(ids[i]);
//   });

#ifndef KBT_SAMPLER_LAZY_MASK_H_
#define KBT_SAMPLER_LAZY_MASK_H_

#include <cstdint>
#include <vector>

#include "absl/status/statusor.h"
#include "sampler/logits.h"
#include "sampler/sampler.h"

namespace kbt {

// As Sampler::Sample and Peek, and with the very token that the whole mask would give them.
//
// Under temperature, top-k, top-p and min-p, `allows` is asked only about the tokens that could
// win or move a cut, in a few batches. So it is under any stages, if top-k or min-p cuts
// first. Otherwise it is asked about them all. It must not change the sampler. If it throws, the
// sampler is as it was.
absl::StatusOr<Token> SampleLazily(Sampler& sampler, Logits logits, const LazyMask& allows,
                                   Mask mask = std::nullopt);
absl::StatusOr<Token> PeekLazily(Sampler& sampler, Logits logits, const LazyMask& allows,
                                 Mask mask = std::nullopt);

namespace internal {
// A mask under which the next step has the token and the probabilities of `allows` and `mask`.
std::vector<uint32_t> EquivalentMask(const Sampler& sampler, Logits logits, const LazyMask& allows,
                                     Mask mask);
}  // namespace internal

}  // namespace kbt

#endif  // KBT_SAMPLER_LAZY_MASK_H_
