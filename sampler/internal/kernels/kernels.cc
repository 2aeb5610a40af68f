#include "sampler/internal/kernels/kernels.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <cmath>
#include <cstring>
#include <map>
#include <numbers>
#include <type_traits>
#include <vector>

#include "sampler/internal/kernels/targets.h"
#include "sampler/internal/rules/adaptive.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "sampler/internal/kernels/kernels.cc"
#include "hwy/cache_control.h"
#include "hwy/foreach_target.h"  // Includes this file again for each target.
#include "hwy/highway.h"

HWY_BEFORE_NAMESPACE();
namespace kbt::internal::HWY_NAMESPACE {
namespace {
namespace hn = hwy::HWY_NAMESPACE;

#include "sampler/internal/kernels/block-inl.h"
#include "sampler/internal/kernels/exp-inl.h"
#include "sampler/internal/kernels/gumbel-inl.h"
#include "sampler/internal/kernels/mass-inl.h"
#include "sampler/internal/kernels/select-inl.h"
#include "sampler/internal/kernels/sums-inl.h"
// It needs sums-inl.h.
#include "sampler/internal/kernels/scan-inl.h"
#undef KBT_ABREAST

constexpr Kernels kKernels = {
    .name = nullptr,
    .scan = Scan,
    .mark_above = MarkAbove,
    .block_top = BlockTop,
    .write_out = WriteOut,
    .highest = HighestTop,
    .best = Best,
    .gather = Gather,
    .count = Count,
    .spread = Spread,
    .weigh = Weigh,
    .estimate = Estimate,
    .exponentiate = Exponentiate,
    .normalise = Normalise,
    .adapt = Adapt,
    .weigh_roughly = WeighRoughly,
    .select_by_rank = SelectByRank,
    .rank_each = RankEach,
    .select_by_weight = SelectByWeight,
    .gumbel_argmax = GumbelArgmax,
    .contenders = FindContenders,
    .find_last = FindLast,
};

}  // namespace
}  // namespace kbt::internal::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace kbt::internal {
namespace {

std::vector<Kernels> FindKernels() {
  std::map<int64_t, Kernels> by_target;  // A lower number is a better target.
  const int64_t runs_here = TargetsOfCpu() | HWY_STATIC_TARGET;
#define KBT_ADD(TARGET, NAMESPACE) \
  if (runs_here & (TARGET)) by_target[TARGET] = NAMESPACE::kKernels;
  HWY_VISIT_TARGETS(KBT_ADD)
#undef KBT_ADD
  std::vector<Kernels> all;
  for (auto [target, kernels] : by_target) {
    kernels.name = TargetName(target);
    all.push_back(kernels);
  }
  return all;
}

std::atomic<const Kernels*>& Active() {
  static std::atomic<const Kernels*> active = &SupportedKernels().front();
  return active;
}

}  // namespace

std::span<const Kernels> SupportedKernels() {
  static const auto* const all = new std::vector<Kernels>(FindKernels());  // Outlives every thread.
  return *all;
}

const Kernels& ActiveKernels() { return *Active().load(); }

void SetActiveKernels(const Kernels& kernels) { Active().store(&kernels); }

}  // namespace kbt::internal
#endif  // HWY_ONCE
