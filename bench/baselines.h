// The two ends of the scale: the least that any sampler must do, and the way one is first written.

#ifndef KBT_BENCH_PEERS_BASELINES_H_
#define KBT_BENCH_PEERS_BASELINES_H_

#include <cstddef>
#include <span>
#include <string_view>
#include <vector>

namespace kbt::bench {

// Loads every vector of the row and keeps their maximum, with the given SIMD target.
using BareRead = float (*)(const float* row, size_t size);
BareRead BareReadFor(std::string_view target);

// Softmax in float, then the inverse of the cumulative sum at `uniform`.
size_t SoftmaxAndDraw(std::span<const float> row, float uniform, std::vector<float>& weights);

}  // namespace kbt::bench

#endif  // KBT_BENCH_PEERS_BASELINES_H_
