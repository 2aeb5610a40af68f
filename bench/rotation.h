// Rows to time on, laid out so that going round them keeps them out of the nearer caches.

#ifndef KBT_BENCH_ROTATION_H_
#define KBT_BENCH_ROTATION_H_

#include <cstddef>
#include <span>
#include <string>
#include <vector>

#include "sampler/logits.h"

namespace kbt::bench {

using Rows = std::vector<std::vector<float>>;

// Rows of one length, from the most certain to the least.
struct Source {
  std::string name;
  Rows rows;
};

// The models that tools/save_rows.py has cached, and GPT-2 from the repository if it has not.
std::vector<Source> RealSources();

// The rows whose entropy, in nats, is at least `low` and under `high`.
Source Band(const Source& source, double low, double high);

// The rows cut short, or lengthened with copies of their ends.
Source Resized(const Source& source, size_t size);

// A normal bulk under a Zipf head, which stands out far (peaked), a little (broad) or not at all.
Source Peaked(size_t size);
Source Broad(size_t size);
Source Flat(size_t size);

// Shapes that defeat one shortcut or another.
std::vector<Source> Hostile(size_t size);

class Rotation {
 public:
  // Takes evenly spaced rows, and repeats them as need be to fill `megabytes` as float32.
  Rotation(const Source& source, size_t megabytes, DType type = DType::kFloat32);

  size_t count() const { return count_; }
  size_t distinct() const { return distinct_; }  // Any this many in a row are a fair sample.
  size_t size() const { return size_; }

  // This row takes the place of every float32 row, until the next call; null ends that.
  void StandIn(const float* row) { stand_in_ = row; }

  std::span<const float> Floats(size_t i) const {
    return {stand_in_ ? stand_in_ : floats_[i * stride_].values, size_};
  }
  Logits Row(size_t i) const {
    return type_ == DType::kFloat32 ? Logits(Floats(i))
                                    : Logits(&narrow_[i * stride_ / 2], size_, type_);
  }

  LogitMatrix Matrix(size_t first, size_t rows) const {
    return {floats_[first * stride_].values, rows, size_, DType::kFloat32,
            static_cast<ptrdiff_t>(16 * stride_)};
  }

 private:
  // Every row starts on a cache line, as engines' rows do.
  struct alignas(64) Line {
    float values[16];
  };

  size_t size_;
  size_t count_;
  size_t distinct_;
  size_t stride_;  // In lines; even.
  DType type_;
  const float* stand_in_ = nullptr;
  std::vector<Line> floats_;
  std::vector<Line> narrow_;
};

}  // namespace kbt::bench

#endif  // KBT_BENCH_ROTATION_H_
