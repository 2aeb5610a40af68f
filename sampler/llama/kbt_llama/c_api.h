// A part of kbt_llama.h: what it needs of libkbt beyond kbt.h. These calls are for the adapter
// alone, and may change in any release. Include kbt.h first; they follow its conventions.

#ifndef KBT_LLAMA_C_API_H_
#define KBT_LLAMA_C_API_H_

extern "C" {

// With kbt_ggml_eval as a context's cb_eval and a hook as its data, a step may leave *deferred*
// rows: NaNs that hold the hidden state. Once one of a hook's models is freed, use it with no
// other.
struct kbt_ggml_hook;

// `find` gives the address of a function of ggml or OpenMP, or null. `say` is told once that the
// head is on, or why it is off. The hook keeps both, and `context`.
KBT_API kbt_status kbt_ggml_hook_create(void* (*find)(void* context, const char* name),
                                        void (*say)(void* context, const char* line), void* context,
                                        int32_t checks, kbt_ggml_hook** hook);
KBT_API void kbt_ggml_hook_free(kbt_ggml_hook* hook);  // Null is fine.
KBT_API int32_t kbt_ggml_eval(kbt_ggml_hook* hook, void* tensor, int32_t ask);
KBT_API void kbt_ggml_allow_skipping(int32_t is_allowed);  // For this thread. At first it is not.
KBT_API kbt_status kbt_ggml_get_counts(const kbt_ggml_hook* hook, kbt_head_counts* counts);

KBT_API int32_t kbt_ggml_is_deferred(const float* logits, size_t size);

// Leaves no NaN in a deferred row, and only this token for any other sampler to draw.
KBT_API void kbt_ggml_seal(float* logits, size_t size, int32_t token);

// Replaces a deferred row with its logits, and leaves any other alone. `threads` is how many
// llama.cpp computes on.
KBT_API kbt_status kbt_ggml_fill(float* logits, size_t size, int32_t threads);

// As kbt_peek, for a row that may be deferred. `mask` may be null.
KBT_API kbt_status kbt_llama_peek(kbt_sampler* sampler, const kbt_row* row,
                                  const kbt_lazy_mask* mask, int32_t threads, int32_t* token);

// kbt_probabilities and kbt_peek for the cost of one, since a chain wants both.
KBT_API kbt_status kbt_llama_peek_kept(kbt_sampler* sampler, const kbt_row* row, int32_t* ids,
                                       double* probabilities, size_t* count, int32_t* token);
}

#endif  // KBT_LLAMA_C_API_H_
