// A *deferred* row stands where llama.cpp expects logits, and holds the hidden state instead.
//
// llama.cpp then carries each state to its slot or draft position, as it would the logits. Its
// first entries are NaNs, with 16 bits in each payload, and the rest are never written or read.
// After the draw it can be *sealed*, for any sampler that comes later: its token then has the logit
// 0, and the payloads move from NaNs into numbers under -1e37.

#ifndef KBT_SAMPLER_LLAMA_GGML_DEFERRED_H_
#define KBT_SAMPLER_LLAMA_GGML_DEFERRED_H_

#include <atomic>
#include <cstdint>
#include <memory>
#include <span>

#include "absl/status/statusor.h"
#include "sampler/head/head.h"
#include "sampler/llama/ggml/library.h"

namespace kbt::internal::ggml {

// One model's head. Its rows can be drawn from for as long as it lives.
struct ModelHead {
  static absl::StatusOr<std::shared_ptr<ModelHead>> Make(const Library& library,
                                                         const Tensor& weights,
                                                         const HeadOptions& options, bool checks);

  void Defer(const float* state, float* row) const;
  size_t deferred_size() const;  // The entries that it writes.

  Head head;
  Library library;
  int32_t type;
  bool checks;
  uint64_t serial;  // Random, since a host may save a row and load it in another process.
  mutable std::atomic<bool> lacks_threads = false;  // Set by a draw that found it so.
};

bool IsDeferred(std::span<const float> row);   // Sealed or not.
void Seal(std::span<float> row, Token token);  // It leaves any other row alone.

// `threads` is how many the engine computes on. The first takes only a deferred row. The second
// replaces such a row with its logits, and leaves any other alone.
absl::StatusOr<Token> Peek(Sampler& sampler, std::span<const float> row, Mask mask,
                           const LazyMask& allows, unsigned threads);
absl::Status Fill(std::span<float> row, unsigned threads);

}  // namespace kbt::internal::ggml

#endif  // KBT_SAMPLER_LLAMA_GGML_DEFERRED_H_
