// A part of head.h: what it needs of libkbt beyond kbt.h. These calls are for the adapter
// alone, and may change in any release. Include kbt.h first; they follow its conventions.

#ifndef KBT_LLAMA_HEAD_CALLS_H_
#define KBT_LLAMA_HEAD_CALLS_H_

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

// Sets the token that kbt_draw would peek, for a deferred row and the slot's two masks.
KBT_API kbt_status kbt_ggml_peek(kbt_draw_slot* slot, int32_t threads);
}

#endif  // KBT_LLAMA_HEAD_CALLS_H_
