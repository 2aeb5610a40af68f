#include "sampler/head/internal/kernels.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <string_view>

#include "sampler/internal/kernels/targets.h"
#include "sampler/simd.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "sampler/head/internal/kernels.cc"
#include "hwy/cache_control.h"
#include "hwy/foreach_target.h"  // Includes this file again for each target.
#include "hwy/highway.h"
// After highway.h.
#include "hwy/contrib/math/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace kbt::internal::head::HWY_NAMESPACE {
namespace {
namespace hn = hwy::HWY_NAMESPACE;

using DF = hn::CappedTag<float, 16>;
using VF = hn::Vec<DF>;
constexpr DF df;
constexpr hn::RebindToSigned<DF> di;
constexpr size_t kLanes = hn::MaxLanes(df);

#include "sampler/head/internal/make-inl.h"
#include "sampler/head/internal/step-inl.h"

constexpr Kernels kKernels = {
    .scan = Scan,
    .tighten = Tighten,
    .multiply_triangle = MultiplyTriangle,
    .cap_bounds = CapBounds,
    .dot = Dot,
    .add_product = AddProduct,
    .butterflies = Butterflies,
    .code = Code,
};

}  // namespace
}  // namespace kbt::internal::head::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace kbt::internal::head {

const Kernels& ActiveKernels() {
  const std::string_view active = SimdTarget();
#define KBT_TRY(TARGET, NAMESPACE) \
  if (active == TargetName(TARGET)) return NAMESPACE::kKernels;
  HWY_VISIT_TARGETS(KBT_TRY)
#undef KBT_TRY
  return HWY_STATIC_DISPATCH(kKernels);
}

}  // namespace kbt::internal::head
#endif  // HWY_ONCE
