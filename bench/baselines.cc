#include "bench/baselines.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>

#include "sampler/internal/kernels/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "bench/baselines.cc"
#include "hwy/foreach_target.h"  // Includes this file again for each target.
#include "hwy/highway.h"

HWY_BEFORE_NAMESPACE();
namespace kbt::bench::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;

float Read(const float* row, size_t size) {
  const hn::ScalableTag<float> d;
  const size_t lanes = hn::Lanes(d);
  auto a = hn::Set(d, -INFINITY);
  auto b = a;
  auto c = a;
  auto e = a;
  size_t i = 0;
  for (; i + 4 * lanes <= size; i += 4 * lanes) {
    a = hn::Max(a, hn::LoadU(d, row + i));
    b = hn::Max(b, hn::LoadU(d, row + i + lanes));
    c = hn::Max(c, hn::LoadU(d, row + i + 2 * lanes));
    e = hn::Max(e, hn::LoadU(d, row + i + 3 * lanes));
  }
  for (; i < size; i += lanes) a = hn::Max(a, hn::LoadNOr(a, d, row + i, size - i));
  return hn::ReduceMax(d, hn::Max(hn::Max(a, b), hn::Max(c, e)));
}

}  // namespace kbt::bench::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace kbt::bench {

BareRead BareReadFor(std::string_view target) {
#define KBT_MATCH(TARGET, NAMESPACE) \
  if (target == internal::TargetName(TARGET)) return NAMESPACE::Read;
  HWY_VISIT_TARGETS(KBT_MATCH)
#undef KBT_MATCH
  return nullptr;
}

size_t SoftmaxAndDraw(Logits row, float uniform, std::vector<float>& weights) {
  std::span logits(static_cast<const float*>(row.data()), row.size());
  weights.resize(row.size());
  if (row.dtype() == DType::kBFloat16) {
    const auto* halves = static_cast<const uint16_t*>(row.data());
    for (size_t i = 0; i < row.size(); ++i)
      weights[i] = std::bit_cast<float>(uint32_t{halves[i]} << 16);
    logits = weights;
  }
  const float top = std::ranges::max(logits);
  float sum = 0;
  for (size_t i = 0; i < row.size(); ++i) sum += weights[i] = std::exp(logits[i] - top);
  float left = uniform * sum;
  size_t token = 0;
  while (token + 1 < row.size() && (left -= weights[token]) > 0) ++token;
  return token;
}

}  // namespace kbt::bench
#endif  // HWY_ONCE
