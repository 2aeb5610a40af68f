// KBT_ASSERT states an invariant, which debug and sanitizer builds check. Bad input is never a
// matter for it: that gets a status.

#ifndef KBT_SAMPLER_INTERNAL_BASE_ASSERT_H_
#define KBT_SAMPLER_INTERNAL_BASE_ASSERT_H_

#include <cstdio>
#include <cstdlib>

#include "absl/base/config.h"

namespace kbt::internal {

#if !defined(NDEBUG) || defined(ABSL_HAVE_ADDRESS_SANITIZER) || defined(ABSL_HAVE_THREAD_SANITIZER)
inline constexpr bool kChecksInvariants = true;
#else
inline constexpr bool kChecksInvariants = false;
#endif

[[noreturn]] inline void BrokenInvariant(const char* condition, const char* file, int line) {
  std::fprintf(stderr, "kbt: %s:%d: broken invariant: %s\n", file, line, condition);
  std::abort();
}

}  // namespace kbt::internal

#define KBT_ASSERT(...)                                 \
  (!::kbt::internal::kChecksInvariants || (__VA_ARGS__) \
       ? void()                                         \
       : ::kbt::internal::BrokenInvariant(#__VA_ARGS__, __FILE__, __LINE__))

#endif  // KBT_SAMPLER_INTERNAL_BASE_ASSERT_H_
