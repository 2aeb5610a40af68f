// Memory that the kernels can reach: a GPU's with KBT_ON_GPU, and otherwise the host's.

#ifndef KBT_TESTS_CUDA_MEMORY_H_
#define KBT_TESTS_CUDA_MEMORY_H_

#include <algorithm>
#include <cstdlib>

#include <span>
#include <vector>

#include "gtest/gtest.h"

#ifdef KBT_ON_GPU
#include <cuda_runtime.h>
#endif

namespace kbt::testing {

// Of the exact size, so that a sanitizer sees any access beyond it.
template <class T>
class DeviceArray {
 public:
  explicit DeviceArray(std::span<const T> values) : size_(values.size()) {
    Allocate();
    Copy(data_, values.data());
  }
  DeviceArray(const DeviceArray&) = delete;
  DeviceArray& operator=(const DeviceArray&) = delete;
  ~DeviceArray() { Free(); }

  T* data() const { return data_; }

  std::vector<T> Read() const {
    std::vector<T> values(size_);
    Copy(values.data(), data_);
    return values;
  }

 private:
#ifdef KBT_ON_GPU
  void Allocate() { EXPECT_EQ(cudaMalloc(&data_, size_ * sizeof(T)), cudaSuccess); }
  void Free() { EXPECT_EQ(cudaFree(data_), cudaSuccess); }
  void Copy(T* to, const T* from) const {
    if (size_ > 0)
      EXPECT_EQ(cudaMemcpy(to, from, size_ * sizeof(T), cudaMemcpyDefault), cudaSuccess);
  }
#else
  void Allocate() { data_ = static_cast<T*>(std::malloc(size_ * sizeof(T))); }
  void Free() { std::free(data_); }
  void Copy(T* to, const T* from) const { std::copy_n(from, size_, to); }
#endif

  T* data_ = nullptr;
  size_t size_;
};

}  // namespace kbt::testing

#endif  // KBT_TESTS_CUDA_MEMORY_H_
