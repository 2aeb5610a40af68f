// The coordinates in which a head's rows are cheapest to code, found from the weights alone.
//
// A row w is split as mean + Σ a_k axis_k + r, where the axes are the leading principal ones and
// each a_k is rounded to a byte. With L the Cholesky factor of the covariance of the r,
//
//   r · h = (L⁻¹ r) · (Lᵀ h),
//
// and the L⁻¹ r are white. That holds for any invertible L and any axes, so how well they are
// estimated affects only speed. So the covariance is taken to be block-diagonal, which keeps the
// cost linear in the width.

#ifndef KBT_SAMPLER_HEAD_INTERNAL_WHITENING_H_
#define KBT_SAMPLER_HEAD_INTERNAL_WHITENING_H_

#include <cstddef>
#include <vector>

#include "sampler/batch.h"
#include "sampler/head/internal/kernels.h"
#include "sampler/head/weights.h"

namespace kbt::internal::head {

struct Whitening {
  static constexpr size_t kWidest = 1024;
  struct Block {
    size_t first;  // Its first dimension.
    size_t width;
    std::vector<float>
        factor;  // Square: the covariance, and at last L, whose entries are bfloat16s.
  };

  Whitening(const HostWeights& weights, const Executor* executor);

  size_t width;  // Padded with zeros to a multiple of kTile, as all below is.
  std::vector<float> mean;
  std::vector<float> axes;  // kAxes rows of length 1, or of zeros.
  float steps[kAxes];       // What a unit of each a_k stands for.
  std::vector<Block> blocks;
};

}  // namespace kbt::internal::head

#endif  // KBT_SAMPLER_HEAD_INTERNAL_WHITENING_H_
