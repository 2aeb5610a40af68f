#include "sampler/head/internal/rotation.h"

#include <bit>
#include <cmath>
#include <utility>

#include "sampler/head/internal/kernels.h"
#include "sampler/internal/rules/noise.h"

namespace kbt::internal::head {
namespace {

// Each round spreads a coordinate over 64 or more, so three reach the widest head. The fourth
// evens out their sizes, and puts the result back where it began.
constexpr size_t kRounds = 4;

}  // namespace

Rotation::Rotation(size_t width) : width_(width), length_(size_t{1} << std::countr_zero(width)) {
  const float norm = 1 / std::sqrt(static_cast<float>(length_));
  for (size_t round = 0; round < kRounds; ++round) {
    for (uint32_t i = 0; i < width; ++i) {  // Fisher and Yates's shuffle.
      const uint64_t word = Word(round, i);
      moves_.push_back({i, word >> 63 ? norm : -norm});
      std::swap(moves_.back(), moves_[round * width + word % (i + 1)]);
    }
  }
}

template <size_t kVectors, class Transform>
void Rotation::Run(float* values, float* work, Transform transform) const {
  for (size_t round = 0; round < kRounds; ++round, std::swap(values, work)) {
    for (size_t i = 0; i < width_; ++i) {
      const Move move = moves_[round * width_ + i];
      const float* __restrict from = values + move.from * kVectors;
      float* __restrict to = work + i * kVectors;
      for (size_t t = 0; t < kVectors; ++t) to[t] = from[t] * move.factor;
    }
    for (size_t i = 0; i < width_; i += length_) transform(work + i * kVectors, length_);
  }
}

void Rotation::Rotate(float* vector, float* work) const {
  Run<1>(vector, work, [](float* values, size_t length) {
    for (size_t half = 1; half < length; half *= 2) {
      for (float* low = values; low < values + length; low += 2 * half) {
        for (size_t i = 0; i < half; ++i)
          low[i] += std::exchange(low[half + i], low[i] - low[half + i]);
      }
    }
  });
}

void Rotation::RotateTile(float* tile, float* work) const {
  Run<kTile>(tile, work, ActiveKernels().butterflies);
}

}  // namespace kbt::internal::head
