// Upper bounds on the products of a head's rows with a state, from 1 and from 2 bits a weight.
//
// After whitening.h and rotation.h, the part of a product that is in doubt is x·q, for a row x of d
// dimensions that looks Gaussian. The screen keeps a code c for x, and two terms:
//
//   gain  = |x|² / (c·x)
//   error = sqrt((gain² |c|² - |x|²) / (d - 1))
//
// gain × c is x plus a vector at right angles to it, of squared length (d - 1) × error², whose
// direction the rotation makes uniform. So gain × (c·q) estimates x·q without bias, and misses by
// very nearly a Gaussian with a deviation of at most error × |q|. This is the estimator of RaBitQ
// (Gao and Long, 2024). A bound is the estimate plus a margin of such deviations.
//
// The chance is over the rotation, so this holds for any state that was not built from it.

#ifndef KBT_SAMPLER_HEAD_INTERNAL_SCREEN_H_
#define KBT_SAMPLER_HEAD_INTERNAL_SCREEN_H_

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "sampler/batch.h"
#include "sampler/head/internal/kernels.h"
#include "sampler/head/internal/rotation.h"
#include "sampler/head/internal/whitening.h"
#include "sampler/internal/kernels/buffer.h"

namespace kbt::internal::head {

// One state's pass through a screen.
struct Pass {
  Query query;
  Scanned scanned;

  // What those two point into.
  Buffer<uint8_t> tables, plus, minus;
  Buffer<float> bounds, exact, sums;

  Buffer<float> state;    // Padded with zeros.
  Buffer<float> rotated;  // The state in the coordinates of the codes.
};

class Screen {
 public:
  static absl::StatusOr<Screen> Make(const HostWeights& weights, const Executor* executor);

  // Call these in order. Scan leaves the 1-bit bounds of these tiles in pass.scanned.bounds.
  void Begin(std::span<const float> state, float margin, Pass& pass) const;
  void Scan(const Pass& pass, size_t first_tile, size_t end_tile) const;
  void Tighten(const Pass& pass, std::span<const Token> ids, float* bounds) const;

  float MostProduct(std::span<const float> state) const;  // Of any row, by Cauchy and Schwarz.

  size_t tiles() const { return terms_.size(); }
  size_t bytes() const;

 private:
  Screen(const Whitening& whitening, size_t rows);
  void CodeTile(const HostWeights& weights, const Whitening& whitening, size_t index,
                std::vector<float>& work);

  size_t width_;  // Padded.
  std::vector<float> mean_;
  std::vector<float> axes_;          // Each times its step.
  std::vector<uint16_t> triangles_;  // One for each block of L.
  float longest_row_ = 0;
  Rotation rotation_;

  std::vector<Signs> signs_;
  std::vector<TileTerms> terms_;
  std::vector<std::byte> records_;
};

}  // namespace kbt::internal::head

#endif  // KBT_SAMPLER_HEAD_INTERNAL_SCREEN_H_
