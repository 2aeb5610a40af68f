// The calls of kbt_llama/head_calls.h.

#include <algorithm>
#include <string>

#include "sampler/c/boundary.h"
#include "sampler/llama/ggml/hook.h"
#include "sampler/llama/kbt_llama/head_calls.h"

using namespace kbt::internal;

struct kbt_ggml_hook : ggml::Hook {
  using Hook::Hook;
};

kbt_status kbt_ggml_hook_create(void* (*find)(void*, const char*), void (*say)(void*, const char*),
                                void* context, int32_t checks, kbt_ggml_hook** hook) {
  return Guard({{"hook", hook}}, [&] {
    if (!find || !say) return Refuse("find or say is null");
    *hook = new kbt_ggml_hook([=](const char* name) { return find(context, name); },
                              [=](const std::string& line) { say(context, line.c_str()); },
                              checks != 0);
    return absl::OkStatus();
  });
}

void kbt_ggml_hook_free(kbt_ggml_hook* hook) { delete hook; }

int32_t kbt_ggml_eval(kbt_ggml_hook* hook, void* tensor, int32_t ask) {
  return hook && tensor ? ggml::Hook::Callback(tensor, ask != 0, hook) : !ask;
}

void kbt_ggml_allow_skipping(int32_t is_allowed) { ggml::AllowSkipping(is_allowed != 0); }

void kbt_ggml_seal(float* logits, size_t size, int32_t token) {
  if (logits) ggml::Seal({logits, size}, token);
}

kbt_status kbt_ggml_get_counts(const kbt_ggml_hook* hook, kbt_head_counts* counts) {
  return Guard({{"hook", hook}, {"counts", counts}}, [&] { *counts = CountsOf(hook->counts()); });
}

int32_t kbt_ggml_is_deferred(const float* logits, size_t size) {
  return logits && ggml::IsDeferred({logits, size});
}

kbt_status kbt_ggml_fill(float* logits, size_t size, int32_t threads) {
  return Guard({{"logits", logits, size}},
               [&] { return ggml::Fill({logits, size}, std::max(1, threads)); });
}

kbt_status kbt_ggml_peek(kbt_draw_slot* slot, int32_t threads) {
  return Guard({{"slot", slot}, {"row", slot ? &slot->row : nullptr}}, [&] {
    const std::span row(static_cast<const float*>(slot->row.logits), slot->row.size);
    const kbt::LazyMask allows = LazyMaskOf(slot->lazy_mask.allows ? &slot->lazy_mask : nullptr);
    return Store(ggml::Peek(*slot->sampler, row, MaskOf(slot->row), allows, std::max(1, threads)),
                 &slot->token);
  });
}
