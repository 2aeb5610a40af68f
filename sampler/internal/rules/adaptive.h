// Adaptive-p's formula, apart from the others so that a kernel can vectorise it.

#ifndef KBT_SAMPLER_INTERNAL_RULES_ADAPTIVE_H_
#define KBT_SAMPLER_INTERNAL_RULES_ADAPTIVE_H_

#include <cmath>

namespace kbt::internal {

// The logit that adaptive-p gives a token of probability p.
inline float AdaptiveLogit(double p, double aim) {
  const double distance = std::abs(p - aim) / 0.3;
  return static_cast<float>(5 - 10 * distance * distance / (1 + distance));
}

}  // namespace kbt::internal

#endif  // KBT_SAMPLER_INTERNAL_RULES_ADAPTIVE_H_
