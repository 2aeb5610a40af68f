// The head's SIMD code, once for each instruction set, and the layouts that it reads.

#ifndef KBT_SAMPLER_HEAD_INTERNAL_KERNELS_H_
#define KBT_SAMPLER_HEAD_INTERNAL_KERNELS_H_

#include <cstddef>
#include <cstdint>
#include <span>

#include "sampler/head/weights.h"
#include "sampler/logits.h"

namespace kbt::internal::head {

// Tokens are coded and scanned a *tile* at a time, and widths are padded to a multiple of it too.
inline constexpr size_t kTile = 64;
inline constexpr size_t kAxes = 16;

// What the scan reads of a tile besides its sign bits. screen.h defines the terms.
struct alignas(64) TileTerms {
  int8_t axes[kAxes][kTile];
  float gain[kTile];
  uint16_t error[kTile];  // As bfloat16, rounded up.
  uint16_t norm[kTile];   // The same.
};

// A byte for each token of a tile, holding the signs of 8 dimensions.
struct alignas(64) Signs {
  // So that even bytes are the tile's first half, and odd bytes its second.
  static constexpr size_t PlaceOf(size_t token) {
    return token % (kTile / 2) * 2 + token / (kTile / 2);
  }

  uint8_t bytes[kTile];
};

// Each token's record for the second stage: this, and then a bit for each dimension.
struct FineTerms {
  float gain;
  float error;
};

// A hidden state, made ready for both stages.
struct Query {
  size_t width;  // Padded.

  // For each 4 dimensions, 16 entries from 0 to 127: the sum of the query under each pattern of
  // signs is (entry - 63.5) × table_step.
  const uint8_t* tables;
  float table_step;

  // Each dimension is (plus - 128) × byte_step, and minus is 256 - plus.
  const uint8_t* plus;
  const uint8_t* minus;
  float byte_step;

  float offset;       // The mean row's product.
  float axes[kAxes];  // Each axis's product, times its step.
  float per_error;    // The margin times the query's length.
  float per_norm;     // For rounding.
};

// What the scan leaves for each token, in whole tiles.
struct Scanned {
  float* bounds;  // On the product.
  float* exact;   // The part of the bound that is not the codes'.
  float* sums;    // Of the query under the signs.
};

// A product of matrices with any strides: out[i][t] += Σ_j left[i][j] × right[j][t], for 4 values
// of i and kTile of t.
struct TileProduct {
  float* out;
  size_t out_stride;
  const float* left;
  size_t left_stride;
  size_t left_step;  // From one j to the next.
  const float* right;
  size_t right_stride;
  size_t count;  // Of j.
};

struct Kernels {
  // At each step.
  void (*scan)(const Query& query, const Signs* signs, const TileTerms* terms, size_t first_tile,
               size_t end_tile, Scanned out);
  void (*tighten)(const Query& query, const std::byte* records, Scanned scanned,
                  std::span<const Token> ids, float* bounds);
  // Adds value × row to `sums`, both a multiple of kTile long, for each row of a packed triangle.
  void (*multiply_triangle)(const uint16_t* triangle, const float* values, size_t width,
                            float* sums);
  // Replaces each bound on z with one on soft_cap × tanh(z / soft_cap). It writes whole vectors.
  void (*cap_bounds)(float* bounds, size_t count, float soft_cap);
  // It rounds in the same way on every target.
  float (*dot)(const void* row, DType type, const float* state, size_t width);

  // To make a screen. A `tile` is kTile floats for each dimension.
  void (*add_product)(const TileProduct& product);
  void (*butterflies)(float* tile, size_t length);  // The Hadamard transform, not normalised.
  // For each token, writes the two bits of each dimension, and the sums that give its terms.
  struct Coded {
    float square[kTile];       // x·x
    float coarse[kTile];       // c·x, for the 1-bit code
    float fine[kTile];         // c·x, for the 2-bit code
    float fine_square[kTile];  // c·c
  };
  void (*code)(const float* tile, size_t width, uint8_t* signs, uint8_t* seconds, Coded& sums);
};

// Those of the core's active instruction set.
const Kernels& ActiveKernels();

constexpr size_t RecordBytes(size_t width) { return sizeof(FineTerms) + width / 8; }

// Row i of a packed lower triangle has its columns up to the end of its tile.
constexpr size_t TriangleRow(size_t i) {
  return (i / kTile + 1) * kTile * (i / kTile * (kTile / 2) + i % kTile);
}

}  // namespace kbt::internal::head

#endif  // KBT_SAMPLER_HEAD_INTERNAL_KERNELS_H_
