// A fixed random rotation, after which any vector's coordinates look Gaussian: a few rounds of a
// shuffle, random signs and Hadamard transforms (Ailon and Chazelle, 2006).

#ifndef KBT_SAMPLER_HEAD_INTERNAL_ROTATION_H_
#define KBT_SAMPLER_HEAD_INTERNAL_ROTATION_H_

#include <cstddef>
#include <cstdint>
#include <vector>

namespace kbt::internal::head {

class Rotation {
 public:
  explicit Rotation(size_t width);  // A multiple of kTile.

  // Rotates one vector, or the kTile vectors of a tile, in place. `work` is as large.
  void Rotate(float* vector, float* work) const;
  void RotateTile(float* tile, float* work) const;

 private:
  struct Move {
    uint32_t from;
    float factor;  // The sign, and what normalises the transform that follows.
  };

  template <size_t kVectors, class Transform>
  void Run(float* values, float* work, Transform transform) const;

  size_t width_;
  size_t length_;  // Of the transforms: the largest power of two that divides the width.
  std::vector<Move> moves_;
};

}  // namespace kbt::internal::head

#endif  // KBT_SAMPLER_HEAD_INTERNAL_ROTATION_H_
