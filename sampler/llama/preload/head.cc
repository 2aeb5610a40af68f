#include "sampler/llama/preload/head.h"

#include <cstdlib>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <string_view>

#include "kbt_llama/head.h"
#include "sampler/llama/preload/host.h"
#include "sampler/llama/preload/slot.h"

namespace kbt::preload {
namespace {

// "on", "check", or empty.
std::string_view Mode() {
  static const char* const given = std::getenv("KBT_LLAMA_HEAD");
  static const std::string_view mode = given ? given : "";
  return mode;
}

// The program's own names are looked up as it runs, since those that it starts have none.
void* Find(void*, const char* name) { return kbt_llama::detail::FindBesideCpuBackend(name); }

void ReportAndFree(kbt_ggml_hook* hook) {
  kbt_head_counts c = {};
  kbt_ggml_get_counts(hook, &c);
  using std::to_string;
  if (c.draws > 0) {
    Log("the head drew " + to_string(c.draws) + " tokens, " + to_string(c.whole_rows) +
        " of them from whole rows");
  }
  if (c.checked > 0) {
    Log("of " + to_string(c.checked) + " draws checked, " + to_string(c.different_tokens) +
        " differed, and " + to_string(c.failed_bounds) + " bounds failed");
  }
  kbt_ggml_hook_free(hook);
}

// A context has a scheduler, which keeps the hook that it was first given.
struct Hooks {
  std::mutex mutex;
  std::shared_ptr<kbt_ggml_hook> latest;
  std::map<ggml_backend_sched_t, std::shared_ptr<kbt_ggml_hook>> by_scheduler;
};
auto& hooks = *new Hooks;  // Outlives every thread.

kbt_ggml_hook* HookOf(ggml_backend_sched_t scheduler) {
  const std::scoped_lock lock(hooks.mutex);
  if (kbt_ggml_hook* made = nullptr; !hooks.latest) {
    const auto say = [](void*, const char* line) { Log(line); };
    if (kbt_ggml_hook_create(Find, say, nullptr, Mode() == "check", &made) != KBT_OK)
      return nullptr;
    hooks.latest.reset(made, ReportAndFree);
  }
  return hooks.by_scheduler.try_emplace(scheduler, hooks.latest).first->second.get();
}

size_t ColumnsOf(llama_context* context) {
  return llama_vocab_n_tokens(llama_model_get_vocab(llama_get_model(context)));
}

void Fill(llama_context* context, float* row) {
  if (kbt_ggml_fill(row, ColumnsOf(context), llama_n_threads(context)) != KBT_OK)
    LogOnce(std::string("error: these logits are NaN: ") + kbt_last_error());
}

}  // namespace

void RetireHead() {
  const std::scoped_lock lock(hooks.mutex);
  hooks.latest.reset();
}

}  // namespace kbt::preload

// This is where a context's cb_eval goes. llama_context_params changes between releases, and this
// does not.
KBT_HIDES void ggml_backend_sched_set_eval_callback(ggml_backend_sched_t scheduler,
                                                    ggml_backend_sched_eval_callback callback,
                                                    void* data) {
  using namespace kbt::preload;
  const auto real = KBT_REAL(ggml_backend_sched_set_eval_callback);
  if (Mode().empty()) return real(scheduler, callback, data);
  static const bool sees = SeesWholeDraws();
  // Every call that reads the logits is replaced below, so any step may skip them.
  const auto eval = [](ggml_tensor* node, bool ask, void* hook) {
    kbt_ggml_allow_skipping(1);
    return kbt_llama::Head::eval(node, ask, hook);
  };
  if (!callback && sees) return real(scheduler, eval, HookOf(scheduler));
  LogOnce(callback ? "the head is off: the program has a cb_eval of its own"
                   : "the head is off: this program has no libllama-common that kbt knows");
  real(scheduler, callback, data);
}

KBT_HIDES void ggml_backend_sched_free(ggml_backend_sched_t scheduler) {
  using kbt::preload::hooks;
  {
    const std::scoped_lock lock(hooks.mutex);
    hooks.by_scheduler.erase(scheduler);
  }
  KBT_REAL(ggml_backend_sched_free)(scheduler);
}

KBT_HIDES float* llama_get_logits_ith(llama_context* context, int32_t index) {
  using namespace kbt::preload;
  float* const row = KBT_REAL(llama_get_logits_ith)(context, index);
  if (Mode().empty() || !kbt_ggml_is_deferred(row, ColumnsOf(context))) return row;
  if (WholeDraw* const whole = WholeDraw::current) {
    whole->deferred = row;
    whole->threads = llama_n_threads(context);
  } else {
    Fill(context, row);
  }
  return row;
}

KBT_HIDES float* llama_get_logits(llama_context* context) {
  using namespace kbt::preload;
  float* const first = KBT_REAL(llama_get_logits)(context);
  if (Mode().empty() || !first) return first;
  const float* const last = KBT_REAL(llama_get_logits_ith)(context, -1);
  for (float* row = first; last && row <= last; row += ColumnsOf(context)) Fill(context, row);
  return first;
}

// libllama may be linked to call its own llama_get_logits_ith, and not the one above.
KBT_HIDES llama_token llama_sampler_sample(llama_sampler* sampler, llama_context* context,
                                           int32_t index) {
  if (!kbt::preload::Mode().empty()) llama_get_logits_ith(context, index);
  return KBT_REAL(llama_sampler_sample)(sampler, context, index);
}
