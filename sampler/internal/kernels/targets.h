// Which Highway targets kbt compiles, and which of them this CPU runs. Include it before Highway.
//
// Highway's own dispatch keeps global state in a shared library, which a host that also uses
// Highway would share with us. So kbt uses only the headers, and asks the CPU itself.

#ifndef KBT_SAMPLER_INTERNAL_KERNELS_TARGETS_H_
#define KBT_SAMPLER_INTERNAL_KERNELS_TARGETS_H_

#include <algorithm>
#include <cstdint>
#include <initializer_list>

#undef HWY_DISABLED_TARGETS   // A host's own would be for its own code.
#define HWY_IS_DEBUG_BUILD 0  // Its assertions live in the shared library.
#define HWY_BROKEN_EMU128 0   // The portable fallback must have vectors: four lanes or more.
#define HWY_DISABLED_TARGETS                                                         \
  (HWY_SSSE3 | HWY_AVX3_DL | HWY_AVX3_ZEN4 | HWY_AVX3_SPR | HWY_AVX10_2 | HWY_NEON | \
   HWY_NEON_BF16 | HWY_ALL_SVE | HWY_RVV)

#include "hwy/targets.h"
#include "hwy/x86_cpuid.h"

namespace kbt::internal {

#if HWY_ARCH_X86_64
// XCR0: the registers that the system saves for each thread.
inline uint64_t SavedRegisters() {
#if HWY_COMPILER_MSVC
  return _xgetbv(0);
#else
  uint32_t low = 0;
  asm volatile("xgetbv" : "=a"(low) : "c"(0) : "edx");
  return low;
#endif
}

// The bits are those of Intel's manual, under CPUID. Highway's targets need all that is named here.
inline int64_t TargetsOfCpu() {
  const auto has = [](uint64_t word, std::initializer_list<int> bits) {
    return std::ranges::all_of(bits, [&](int bit) { return (word >> bit & 1) != 0; });
  };
  uint32_t basic[4] = {};
  uint32_t extended[4] = {};
  hwy::x86::Cpuid(1, 0, basic);
  if (hwy::x86::MaxLevel() >= 7) hwy::x86::Cpuid(7, 0, extended);
  // PCLMULQDQ, SSSE3, SSE4.1, SSE4.2 and AES.
  if (!has(basic[2], {1, 9, 19, 20, 25})) return 0;
  // FMA, OSXSAVE, AVX and F16C; BMI1, AVX2 and BMI2; XMM and YMM.
  if (!has(basic[2], {12, 27, 28, 29}) || !has(extended[1], {3, 5, 8}) ||
      !has(SavedRegisters(), {1, 2}))
    return HWY_SSE4;
  // AVX-512 F, DQ, CD, BW and VL; the masks and both parts of ZMM.
  if (!has(extended[1], {16, 17, 28, 30, 31}) || !has(SavedRegisters(), {5, 6, 7}))
    return HWY_SSE4 | HWY_AVX2;
  return HWY_SSE4 | HWY_AVX2 | HWY_AVX3;
}
#else
inline int64_t TargetsOfCpu() { return 0; }
#endif

inline const char* TargetName(int64_t target) {
  if (target == HWY_AVX3) return "AVX512";
  return target == HWY_NEON_WITHOUT_AES ? "NEON" : hwy::TargetName(target);
}

}  // namespace kbt::internal

#endif  // KBT_SAMPLER_INTERNAL_KERNELS_TARGETS_H_
