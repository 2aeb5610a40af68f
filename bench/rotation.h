// Rows to time on, laid out so that cycling through them keeps them out of the nearer caches.

#ifndef KBT_BENCH_ROTATION_H_
#define KBT_BENCH_ROTATION_H_

#include <cstddef>
#include <span>
#include <string>
#include <vector>

#include "sampler/logits.h"

namespace kbt::bench {

using Rows = std::vector<std::vector<float>>;  // Of one length.

// A normal bulk under a Zipf head, as a language model's rows have. The head stands out far in the
// first row, and little in the last.
Rows SyntheticRows(size_t size);

// The rows cut short, or lengthened with copies of their ends.
Rows Resized(Rows rows, size_t size);

class Rotation {
 public:
  // Takes evenly spaced rows, and repeats them as need be to fill `megabytes`.
  Rotation(const Rows& rows, size_t megabytes, DType type);

  size_t count() const { return count_; }
  size_t distinct() const { return distinct_; }  // Any this many in turn are a fair sample.
  size_t size() const { return size_; }
  size_t row_bytes() const { return size_ * (type_ == DType::kFloat32 ? 4 : 2); }

  // The next row's index. All contenders share it, so that none starts on a row that was just read.
  size_t Next() { return at_ = at_ + 1 == count_ ? 0 : at_ + 1; }

  Logits Row(size_t i) const { return {&lines_[i * stride_], size_, type_}; }
  std::span<const float> Floats(size_t i) const {
    return {lines_[i * stride_].values, row_bytes() / 4};
  }
  LogitMatrix Matrix(size_t first, size_t rows) const {
    return {&lines_[first * stride_], rows, size_, type_,
            static_cast<ptrdiff_t>(stride_ * (type_ == DType::kFloat32 ? 16 : 32))};
  }

 private:
  // Every row starts on a cache line, as engines' rows do.
  struct alignas(64) Line {
    float values[16];
  };

  size_t size_;
  DType type_;
  size_t stride_;  // In lines.
  size_t count_;
  size_t distinct_;
  size_t at_ = 0;
  std::vector<Line> lines_;
};

}  // namespace kbt::bench

#endif  // KBT_BENCH_ROTATION_H_
