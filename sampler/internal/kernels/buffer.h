#ifndef KBT_SAMPLER_INTERNAL_KERNELS_BUFFER_H_
#define KBT_SAMPLER_INTERNAL_KERNELS_BUFFER_H_

#include <algorithm>
#include <cstddef>
#include <memory>

#include "sampler/internal/kernels/kernels.h"

namespace kbt::internal {

// Scratch memory that only grows. Unlike a vector it is left uninitialised, so room kept for the
// worst case costs no pages until that case comes.
template <class T>
class Buffer {
 public:
  // Room for `count` elements and kSpare more. Growing loses the contents.
  T* Fit(size_t count) {
    if (count + kSpare > capacity_) {
      const size_t capacity = std::max(count + kSpare, 2 * capacity_);
      data_ = std::make_unique_for_overwrite<T[]>(capacity);
      capacity_ = capacity;
    }
    return data();
  }

  T* data() const { return data_.get(); }
  T& operator[](size_t i) const { return data_[i]; }

 private:
  std::unique_ptr<T[]> data_;
  size_t capacity_ = 0;
};

}  // namespace kbt::internal

#endif  // KBT_SAMPLER_INTERNAL_KERNELS_BUFFER_H_
