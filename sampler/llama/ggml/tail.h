// The *tail* of llama.cpp's graph: the nodes from the head's matrix product to the logits.

#ifndef KBT_SAMPLER_LLAMA_GGML_TAIL_H_
#define KBT_SAMPLER_LLAMA_GGML_TAIL_H_

#include <array>
#include <cstddef>

#include "absl/status/statusor.h"
#include "sampler/llama/ggml/library.h"

namespace kbt::internal::ggml {

struct Tail {
  static constexpr size_t kMostNodes = 6;

  // Refuses whatever is not a product, a bias, a scale and a soft cap, in that order.
  static absl::StatusOr<Tail> Read(const Library& library, Tensor& logits);

  // Makes ggml pass over the nodes. Each keeps its operation in its own padding, so that Restore
  // works on any thread, even after a step that was aborted. It says whether it found any.
  void Skip() const;
  static bool Restore(Tensor& logits);

  std::array<Tensor*, kMostNodes> nodes = {};  // Last first.
  size_t count = 0;
  const Tensor* weights = nullptr;
  const Tensor* states = nullptr;  // A row for each row of logits.
  HeadOptions options;
};

}  // namespace kbt::internal::ggml

#endif  // KBT_SAMPLER_LLAMA_GGML_TAIL_H_
