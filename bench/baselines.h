// The two ends of the scale: the least that any sampler must do, and the way one is first written.

#ifndef KBT_BENCH_BASELINES_H_
#define KBT_BENCH_BASELINES_H_

#include <cstddef>
#include <string_view>
#include <vector>

#include "sampler/logits.h"

namespace kbt::bench {

// Loads every vector of the row and keeps their maximum, with the given SIMD target.
using BareRead = float (*)(const float* row, size_t size);
BareRead BareReadFor(std::string_view target);

// The textbook sampler: subtracts the maximum, takes the softmax in float, and inverts its
// cumulative sum at `uniform`. The row is float32 or bfloat16.
size_t SoftmaxAndDraw(Logits row, float uniform, std::vector<float>& weights);

}  // namespace kbt::bench

#endif  // KBT_BENCH_BASELINES_H_
