// Puts a list of logits in rank order.

#ifndef KBT_SAMPLER_INTERNAL_DRAW_SORTER_H_
#define KBT_SAMPLER_INTERNAL_DRAW_SORTER_H_

#include <algorithm>
#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <numeric>
#include <span>
#include <utility>

#include "sampler/internal/kernels/buffer.h"

namespace kbt::internal {

// Neither method branches on a comparison, which std::sort would mispredict half the time.
class Sorter {
 public:
  void Fit(size_t count) {
    places_.Fit(count);
    spare_.Fit(count);
  }

  // The places of the logits, best first, and the earlier of two that tie. Valid until the next
  // call. The logits must be in a Buffer, and Fit must have been told of so many.
  std::span<const int32_t> Sort(const float* logits, size_t count) {
    int32_t* places = places_.data();
    int32_t* spare = spare_.data();
    if (count <= kBlock / 2) {
      ActiveKernels().rank_each(logits, count, spare);
      for (size_t i = 0; i < count; ++i) places[spare[i]] = static_cast<int32_t>(i);
      return {places, count};
    }
    std::iota(places, places + count, 0);
    for (int shift = 0; shift < 32; shift += 8, std::swap(places, spare)) {  // A radix sort.
      const auto digit = [&](size_t place) { return KeyOf(logits[place]) >> shift & 0xFF; };
      std::array<uint32_t, 256> starts = {};
      for (size_t i = 0; i < count; ++i) ++starts[digit(i)];
      std::exclusive_scan(starts.begin(), starts.end(), starts.begin(), 0u);
      for (size_t i = 0; i < count; ++i) spare[starts[digit(places[i])]++] = places[i];
    }
    return {places, count};
  }

 private:
  // It rises as the logit falls. Adding 0 makes -0 tie with +0.
  static uint32_t KeyOf(float logit) {
    const auto bits = std::bit_cast<uint32_t>(logit + 0.0f);
    return bits >> 31 != 0 ? bits : bits ^ 0x7FFFFFFF;
  }

  Buffer<int32_t> places_;
  Buffer<int32_t> spare_;
};

}  // namespace kbt::internal

#endif  // KBT_SAMPLER_INTERNAL_DRAW_SORTER_H_
