// What kbt uses of ggml, llama.cpp's tensor library. It is found at run time, so that one build of
// kbt serves every host, Python's included. ggml renumbers its operations, so they go by name.

#ifndef KBT_SAMPLER_LLAMA_GGML_LIBRARY_H_
#define KBT_SAMPLER_LLAMA_GGML_LIBRARY_H_

#include <cstddef>
#include <cstdint>
#include <functional>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "sampler/head/internal/openmp.h"
#include "sampler/head/weights.h"

namespace kbt::internal::ggml {

// The layout of ggml_tensor, which Library::Find checks.
struct Tensor {
  int32_t type;
  void* buffer;
  int64_t sizes[4];
  size_t strides[4];
  int32_t operation;  // 0 is none.
  float parameters[16];
  int32_t flags;
  Tensor* sources[10];
  Tensor* viewed;
  size_t view_offset;
  void* data;
  char name[64];
  void* extra;
  int32_t padding[2];

  template <class T>
  T* Row(size_t i) const {
    return reinterpret_cast<T*>(static_cast<char*>(data) + i * strides[1]);
  }
};

inline constexpr int32_t kFloat32 = 0;

// The address of one of the host's functions, or null.
using Finder = std::function<void*(const char* name)>;

// A hidden state as ggml multiplies it: in the type that goes with the weights'.
struct RoundedState {
  std::vector<float> values;
  std::vector<float> packed;  // Bytes, aligned as a float is.

  HiddenState view() const { return {values, packed.data()}; }
};

class Library {
 public:
  // `sample` is any of the host's tensors.
  static absl::StatusOr<Library> Find(const Finder& find, const Tensor& sample);

  std::string_view OperationOf(const Tensor& tensor) const { return operation_name_(&tensor); }
  const char* TypeName(int32_t type) const { return traits_(type)->name; }
  bool IsPlainMemory(const Tensor& tensor) const {
    return tensor.buffer && is_host_(tensor.buffer);
  }
  head::Parallel parallel() const { return parallel_; }

  // Their products are ggml's own, bit for bit. They borrow the tensor's data.
  absl::StatusOr<HostWeights> WeightsOf(const Tensor& weights) const;

  // Rounds `state.values` in place, and packs them.
  void Round(int32_t weights_type, RoundedState& state) const;

 private:
  struct Traits {
    const char* name;
    int64_t block_size;
    int64_t interleave;
    size_t block_bytes;
    bool is_quantised;
    void (*to_float)(const void* from, float* to, int64_t count);
  };
  struct CpuTraits {
    void (*from_float)(const float* from, void* to, int64_t count);
    void (*dot)(int count, float* product, size_t, const void* row, size_t, const void* state,
                size_t, int rows);
    int32_t state_type;
  };
  using Decoder = decltype(Traits::to_float);

  Decoder DecoderOf(int32_t type) const;

  const char* (*operation_name_)(const Tensor*) = nullptr;
  bool (*is_host_)(void* buffer) = nullptr;
  const Traits* (*traits_)(int32_t type) = nullptr;
  const CpuTraits* (*cpu_traits_)(int32_t type) = nullptr;
  head::Parallel parallel_ = nullptr;
};

}  // namespace kbt::internal::ggml

#endif  // KBT_SAMPLER_LLAMA_GGML_LIBRARY_H_
