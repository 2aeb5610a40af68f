#include "sampler/llama/ggml/tail.h"

#include <utility>

#include "sampler/internal/base/status.h"

namespace kbt::internal::ggml {
namespace {

constexpr int32_t kSkipped = 0x6B627421;

bool IsNamed(const Tensor* tensor, std::string_view name) { return tensor->name == name; }

}  // namespace

absl::StatusOr<Tail> Tail::Read(const Library& library, Tensor& logits) {
  Tail tail;
  Tensor* node = &logits;
  const auto take = [&](std::string_view operation) -> const Tensor* {
    if (library.OperationOf(*node) != operation) return nullptr;
    if (operation == "SCALE" && node->parameters[1] != 0) return nullptr;  // That is a shift.
    return tail.nodes[tail.count++] = std::exchange(node, node->sources[0]);
  };
  const Tensor* scale = take("SCALE");
  bool is_known = true;
  if (scale && take("TANH")) {
    tail.options.soft_cap = scale->parameters[0];
    const Tensor* const inverse = take("SCALE");
    is_known = inverse && inverse->parameters[0] == 1 / tail.options.soft_cap;
    scale = take("SCALE");
  }
  if (scale) tail.options.scale = scale->parameters[0];
  const Tensor* const sum = take("ADD");
  const Tensor* const bias = sum ? sum->sources[1] : nullptr;
  const Tensor* const product = take("MUL_MAT");
  if (!is_known || !product || (bias && (!IsNamed(bias, "output.bias") || bias->type != kFloat32)))
    return Refuse(
        "the logits are more than a product, a bias, a scale and a soft cap, as with a LoRA");

  tail.weights = product->sources[0];
  tail.states = product->sources[1];
  for (const Tensor* tensor : {tail.weights, tail.states, bias, &std::as_const(logits)}) {
    if (tensor && !library.IsPlainMemory(*tensor))
      return Refuse(
          "the head is on a GPU, or its weights have been repacked for this CPU (see --no-repack)");
  }
  if ((!IsNamed(tail.weights, "output.weight") && !IsNamed(tail.weights, "token_embd.weight")) ||
      tail.states->type != kFloat32 || tail.states->strides[0] != sizeof(float) ||
      logits.sizes[2] * logits.sizes[3] != 1 || (bias && bias->sizes[0] != logits.sizes[0])) {
    return Refuse("kbt does not know this architecture's head, ", tail.weights->name);
  }
  if (bias) tail.options.bias = {bias->Row<const float>(0), static_cast<size_t>(bias->sizes[0])};
  return tail;
}

void Tail::Skip() const {
  for (Tensor* node : std::span(nodes).first(count)) {
    node->padding[0] = kSkipped;
    node->padding[1] = std::exchange(node->operation, 0);
  }
}

bool Tail::Restore(Tensor& logits) {
  const bool was_skipped = logits.padding[0] == kSkipped;
  for (Tensor* node = &logits; node->padding[0] == kSkipped; node = node->sources[0]) {
    node->padding[0] = 0;
    node->operation = std::exchange(node->padding[1], 0);
  }
  return was_skipped;
}

}  // namespace kbt::internal::ggml
