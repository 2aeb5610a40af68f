// Has a llama.cpp context leave its head, the product that makes the logits, to kbt. kbt draws the
// same token, and computes few of them. docs/head.md says who gains.
//
//   kbt_llama::Head head;
//   const llama_context_params params = head.with(llama_context_default_params());
//   llama_context* context = llama_init_from_model(model, params);
//   llama_token token;
//   int32_t result = kbt_llama::decode_and_sample(context, batch, &sampler, 1, &token);
//
// Only that call skips the product. After llama_decode the logits are the usual ones. After it the
// drawn token is the row's only candidate, and kbt_llama::logits still gives the true row.
//
// Link with -lkbt -lllama -lggml -lggml-base -ldl.

#ifndef KBT_LLAMA_HEAD_H_
#define KBT_LLAMA_HEAD_H_

#include <algorithm>
#include <cstdio>
#include <cstring>
#include <memory>

#include "../kbt_llama.h"
#include "ggml-cpu.h"

// These need the headers above.
#include "cpu_backend.h"
#include "head_calls.h"

#ifndef _WIN32
#pragma weak ggml_get_type_traits_cpu  // Absent if llama.cpp loads its backends at run time.
#endif

namespace kbt_llama {
namespace detail {

// A statically linked program has no names to look up, so these go by address.
inline void* FindInGgml(void*, const char* name) {
#define KBT_TRY(function)                                         \
  if (void* const address = reinterpret_cast<void*>(&function)) { \
    if (std::strcmp(name, #function) == 0) return address;        \
  }
  KBT_TRY(ggml_get_name)
  KBT_TRY(ggml_get_data)
  KBT_TRY(ggml_tensor_overhead)
  KBT_TRY(ggml_op_desc)
  KBT_TRY(ggml_backend_buffer_is_host)
  KBT_TRY(ggml_get_type_traits)
  KBT_TRY(ggml_get_type_traits_cpu)
#undef KBT_TRY
  return FindBesideCpuBackend(name);
}

inline kbt_status DrawSkipped(kbt_draw_slot& slot, int32_t threads) {
  if (!slot.logprobs) return kbt_ggml_peek(&slot, threads);
  auto* const row = static_cast<float*>(const_cast<void*>(slot.row.logits));
  const kbt_status filled = kbt_ggml_fill(row, slot.row.size, threads);
  return filled == KBT_OK ? kbt_draw(&slot, 1, nullptr, nullptr) : filled;
}

inline void Print(void*, const char* line) { std::fprintf(stderr, "kbt: %s\n", line); }

}  // namespace detail

// Any contexts may share one, and it must outlive them. Once one of their models is freed, give it
// no new context.
class Head {
 public:
  // `say` is told once that the head is on, or why it is off. `checks` is for debugging: each draw
  // also computes the whole row, and counts() says what differed.
  explicit Head(bool checks = false, void (*say)(void* data, const char* line) = detail::Print,
                void* data = nullptr) {
    static const detail::SkippedRows kCalls = {kbt_ggml_is_deferred, detail::DrawSkipped};
    detail::skipped_rows() = &kCalls;
    kbt_ggml_hook* made = nullptr;
    if (kbt_ggml_hook_create(detail::FindInGgml, say, data, checks, &made) != KBT_OK && say)
      say(data, kbt_last_error());
    hook_.reset(made, kbt_ggml_hook_free);
  }

  // It takes the place of any cb_eval that they have.
  llama_context_params with(llama_context_params params) const {
    params.cb_eval = eval;
    params.cb_eval_user_data = eval_data();
    return params;
  }

  static bool eval(ggml_tensor* node, bool ask, void* data) {
    return kbt_ggml_eval(static_cast<kbt_ggml_hook*>(data), node, ask) != 0;
  }
  void* eval_data() const { return hook_.get(); }

  kbt_head_counts counts() const {
    kbt_head_counts found = {};
    kbt_ggml_get_counts(hook_.get(), &found);
    return found;
  }

 private:
  std::shared_ptr<kbt_ggml_hook> hook_;
};

// llama_decode, whose result it returns, and then sample() for each of the `count` tokens that the
// batch asks logits for, in order. A row that it skipped is left with only the drawn token in it.
inline int32_t decode_and_sample(llama_context* context, const llama_batch& batch,
                                 llama_sampler* const* samplers, int32_t count,
                                 llama_token* tokens) {
  const int32_t rows = batch.logits
                           ? batch.n_tokens - static_cast<int32_t>(std::count(
                                                  batch.logits, batch.logits + batch.n_tokens, 0))
                           : 1;
  if (rows != count) return -1;  // As llama_decode says that a batch is invalid.
  struct Skipping {
    Skipping() { kbt_ggml_allow_skipping(1); }
    ~Skipping() { kbt_ggml_allow_skipping(0); }
  } skipping;
  const int32_t result = llama_decode(context, batch);
  const size_t size = llama_vocab_n_tokens(llama_model_get_vocab(llama_get_model(context)));
  for (int32_t i = 0, row = 0; result == 0 && i < batch.n_tokens; ++i) {
    if (batch.logits ? !batch.logits[i] : i + 1 < batch.n_tokens) continue;
    tokens[row] = sample(samplers[row], context, i);
    kbt_ggml_seal(llama_get_logits_ith(context, i), size, tokens[row]);
    ++row;
  }
  return result;
}

// In place of llama_get_logits_ith, it computes a row that decode_and_sample skipped. Null on an
// error.
inline float* logits(llama_context* context, int32_t index) {
  float* const row = llama_get_logits_ith(context, index);
  const size_t size = llama_vocab_n_tokens(llama_model_get_vocab(llama_get_model(context)));
  return row && kbt_ggml_fill(row, size, llama_n_threads(context)) == KBT_OK ? row : nullptr;
}

}  // namespace kbt_llama

#endif  // KBT_LLAMA_HEAD_H_
