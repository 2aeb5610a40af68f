// Which Highway targets kbt compiles, and which of them this CPU runs. Include it before Highway.
//
// Highway's own dispatch keeps global state in a shared library, which a host that also uses
// Highway would share with us. So kbt uses only the headers, and asks the CPU itself.

#ifndef KBT_SAMPLER_INTERNAL_KERNELS_TARGETS_H_
#define KBT_SAMPLER_INTERNAL_KERNELS_TARGETS_H_

#include <cstdint>

#define HWY_IS_DEBUG_BUILD 0  // Its assertions live in the shared library.
#define HWY_BROKEN_EMU128 0   // The portable fallback must have vectors: four lanes or more.
#define HWY_DISABLED_TARGETS                                                         \
  (HWY_SSSE3 | HWY_AVX3_DL | HWY_AVX3_ZEN4 | HWY_AVX3_SPR | HWY_AVX10_2 | HWY_NEON | \
   HWY_NEON_BF16 | HWY_ALL_SVE | HWY_RVV)

#include "hwy/targets.h"

namespace kbt::internal {

inline bool RunsHere(int64_t target) {
#if HWY_ARCH_X86_64
  __builtin_cpu_init();
  const bool sse4 = __builtin_cpu_supports("sse4.2") && __builtin_cpu_supports("aes") &&
                    __builtin_cpu_supports("pclmul");
  // Older compilers cannot ask for F16C, but no CPU has these without it.
  const bool avx2 = sse4 && __builtin_cpu_supports("avx2") && __builtin_cpu_supports("bmi2") &&
                    __builtin_cpu_supports("fma");
  if (target == HWY_SSE4) return sse4;
  if (target == HWY_AVX2) return avx2;
  if (target == HWY_AVX3) {
    return avx2 && __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512dq") &&
           __builtin_cpu_supports("avx512bw");
  }
#endif
  return target == HWY_STATIC_TARGET;
}

inline const char* TargetName(int64_t target) {
  if (target == HWY_AVX3) return "AVX512";
  return target == HWY_NEON_WITHOUT_AES ? "NEON" : hwy::TargetName(target);
}

}  // namespace kbt::internal

#endif  // KBT_SAMPLER_INTERNAL_KERNELS_TARGETS_H_
