#ifndef KBT_SAMPLER_VERSION_H_
#define KBT_SAMPLER_VERSION_H_

namespace kbt {

inline constexpr char kVersion[] = "0.4.0";

// Names the rule that turns a seed and a history into noise (docs/design.md).
inline constexpr int kStreamVersion = 1;

// Names the rule that turns a watermark's key and a context into noise.
inline constexpr int kWatermarkVersion = 2;

}  // namespace kbt

#endif  // KBT_SAMPLER_VERSION_H_
