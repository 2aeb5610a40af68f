#include "sampler/llama/ggml/library.h"

#include <cstring>
#include <span>

#include "sampler/head/internal/tasks.h"
#include "sampler/internal/base/status.h"

namespace kbt::internal::ggml {
namespace {

// The type of the state beside K-quants. ggml never reads it back, so its traits have no decoder.
struct BlockQ8K {
  float step;
  int8_t values[256];
  int16_t sums[16];
};

void DecodeQ8K(const void* from, float* to, int64_t count) {
  for (const BlockQ8K& block : std::span(static_cast<const BlockQ8K*>(from), count / 256)) {
    for (const int8_t value : block.values) *to++ = block.step * static_cast<float>(value);
  }
}

}  // namespace

absl::StatusOr<Library> Library::Find(const Finder& find, const Tensor& sample) {
  const char* missing = nullptr;
  const auto need = [&]<class Function>(Function& function, const char* name) {
    function = reinterpret_cast<Function>(find(name));
    if (!function) missing = name;
  };
  Library found;
  const char* (*name_of)(const Tensor*) = nullptr;
  void* (*data_of)(const Tensor*) = nullptr;
  size_t (*overhead)() = nullptr;
  need(name_of, "ggml_get_name");
  need(data_of, "ggml_get_data");
  need(overhead, "ggml_tensor_overhead");
  need(found.operation_name_, "ggml_op_desc");
  need(found.is_host_, "ggml_backend_buffer_is_host");
  need(found.traits_, "ggml_get_type_traits");
  need(found.cpu_traits_, "ggml_get_type_traits_cpu");
  if (missing) return Refuse("this llama.cpp has no ", missing);
  constexpr size_t kObjectHeader = 32;
  if (name_of(&sample) != sample.name || data_of(&sample) != sample.data ||
      overhead() != kObjectHeader + sizeof(Tensor)) {
    return Refuse("this llama.cpp's tensors are not laid out as kbt knows them");
  }
  found.parallel_ = reinterpret_cast<head::Parallel>(find("GOMP_parallel"));
  return found;
}

Library::Decoder Library::DecoderOf(int32_t type) const {
  const Traits& traits = *traits_(type);
  if (type == kFloat32) {
    return [](const void* from, float* to, int64_t count) {
      std::memcpy(to, from, count * sizeof(float));
    };
  }
  const bool is_q8k =
      traits.name == std::string_view("q8_K") && traits.block_bytes == sizeof(BlockQ8K);
  return is_q8k ? DecodeQ8K : traits.to_float;
}

absl::StatusOr<HostWeights> Library::WeightsOf(const Tensor& weights) const {
  const CpuTraits& cpu = *cpu_traits_(weights.type);
  const Decoder decode = DecoderOf(weights.type);
  if (!cpu.dot || !decode || !DecoderOf(cpu.state_type))
    return Refuse("kbt cannot read a head of type ", TypeName(weights.type));
  const auto width = static_cast<int>(weights.sizes[0]);
  const size_t bytes = weights.strides[1];
  const auto row_of = [data = static_cast<const char*>(weights.data), bytes](Token id) {
    return data + id * bytes;
  };
  return HostWeights{.rows = static_cast<size_t>(weights.sizes[1]),
                     .width = static_cast<size_t>(width),
                     .read = [=](Token id, float* values) { decode(row_of(id), values, width); },
                     .multiply =
                         [=, dot = cpu.dot](const HiddenState& state, std::span<const Token> ids,
                                            float* products) {
                           head::ForEachRow(ids, bytes, row_of, [&](size_t i, const void* row) {
                             dot(width, products + i, 0, row, 0, state.host, 0, 1);
                           });
                         }};
}

void Library::Round(int32_t weights_type, RoundedState& state) const {
  state.packed = state.values;  // No type is wider.
  const int32_t type = cpu_traits_(weights_type)->state_type;
  if (type == kFloat32) return;
  const auto width = static_cast<int64_t>(state.values.size());
  cpu_traits_(type)->from_float(state.values.data(), state.packed.data(), width);
  DecoderOf(type)(state.packed.data(), state.values.data(), width);
}

}  // namespace kbt::internal::ggml
