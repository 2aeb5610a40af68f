// Which instruction set kbt runs on. It picks the best that the CPU has, and every one gives the
// same tokens, so this is for reports, tests and benchmarks.

#ifndef KBT_SAMPLER_SIMD_H_
#define KBT_SAMPLER_SIMD_H_

#include <string_view>
#include <vector>

#include "absl/status/status.h"

namespace kbt {

// The one in use: "AVX512", "AVX2", "SSE4", "SSE2" or "NEON", for example.
std::string_view SimdTarget();

// All that this CPU can run, best first.
std::vector<std::string_view> SimdTargets();

// Switches the whole process to one of SimdTargets(), named in any case. Safe at any time.
absl::Status SetSimdTarget(std::string_view name);

}  // namespace kbt

#endif  // KBT_SAMPLER_SIMD_H_
