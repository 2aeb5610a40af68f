#ifndef KBT_SAMPLER_TWO_TOKEN_INTERNAL_POINTS_H_
#define KBT_SAMPLER_TWO_TOKEN_INTERNAL_POINTS_H_

#include <cstddef>
#include <cstdint>
#include <span>

namespace kbt::internal {

// Finite features, and labels of 0 or 1.
struct Points {
  std::span<const double> features;
  std::span<const uint8_t> labels;
  bool with_bias = true;

  size_t size() const { return labels.size(); }
  size_t width() const { return features.size() / labels.size(); }
  const double* row(size_t i) const { return features.data() + i * width(); }
  double sign(size_t i) const { return 2 * labels[i] - 1; }
};

}  // namespace kbt::internal

#endif  // KBT_SAMPLER_TWO_TOKEN_INTERNAL_POINTS_H_
