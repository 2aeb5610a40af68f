// `kbt-llama --head`: puts kbt's head into the program's graphs while that gains, and computes a
// row that was skipped for whoever asks for it.

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstdlib>
#include <map>
#include <memory>
#include <mutex>

#include "absl/strings/str_cat.h"
#include "sampler/llama/ggml/hook.h"
#include "sampler/llama/preload/host.h"
#include "sampler/llama/preload/launch.h"
#include "sampler/llama/preload/payoff.h"
#include "sampler/llama/preload/skipped_rows.h"

// ggml's, with its opaque types as void.
using EvalCallback = bool (*)(kbt::internal::ggml::Tensor* node, bool is_asking, void* data);
extern "C" {
void ggml_backend_sched_set_eval_callback(void* scheduler, EvalCallback callback, void* data);
int ggml_backend_sched_graph_compute_async(void* scheduler, void* graph);
void ggml_backend_sched_free(void* scheduler);
void ggml_backend_tensor_get_async(void* backend, const kbt::internal::ggml::Tensor* tensor,
                                   void* to, size_t offset, size_t bytes);
kbt::internal::ggml::Tensor* ggml_graph_node(void* graph, int index);
int ggml_graph_n_nodes(void* graph);
const char* ggml_get_name(const kbt::internal::ggml::Tensor* tensor);
int64_t ggml_nrows(const kbt::internal::ggml::Tensor* tensor);
void* ggml_backend_reg_by_name(const char* name);
void* ggml_backend_reg_get_proc_address(void* backend, const char* name);
}

#include "sampler/llama/kbt_llama/cpu_backend.h"

namespace kbt::preload {
namespace {

namespace ggml = internal::ggml;
using Clock = std::chrono::steady_clock;

double SecondsSince(Clock::time_point start) {
  return std::chrono::duration<double>(Clock::now() - start).count();
}

// "on", "check", or empty.
std::string_view Mode() { return Launched().head; }

void ReportAndFree(ggml::Hook* hook) {
  const HeadCounts c = hook->counts();
  if (c.draws > 0)
    Log(absl::StrCat("the head drew ", c.draws, " tokens, ", c.whole_rows,
                     " of them from whole rows"));
  if (c.checked > 0) {
    Log(absl::StrCat("of ", c.checked, " draws checked, ", c.different_tokens, " differed, and ",
                     c.failed_bounds, " bounds failed"));
  }
  delete hook;
}

// For one context, which has one scheduler.
struct Context {
  std::shared_ptr<ggml::Hook> hook;
  bool has_own_callback = false;
  bool stands_aside = false;
  Payoff payoff;
  int64_t skipped_rows = 0;  // In its latest step,
  double seconds = 0;        // and what they have cost so far.
  std::optional<Clock::time_point> product_start;
};

struct Contexts {
  std::mutex mutex;
  std::weak_ptr<ggml::Hook> latest;
  std::map<void*, std::shared_ptr<Context>> by_scheduler;
};
auto& contexts = *new Contexts;  // Outlives every thread.

std::atomic<bool> has_drawn = false;          // A server of embeddings never does.
thread_local std::weak_ptr<Context> skipper;  // The latest to skip rows.

std::shared_ptr<Context> ContextOf(void* scheduler) {
  const std::scoped_lock lock(contexts.mutex);
  std::shared_ptr<Context>& context = contexts.by_scheduler[scheduler];
  if (context) return context;
  context = std::make_shared<Context>();
  context->hook = contexts.latest.lock();
  if (!context->hook)
    context->hook.reset(
        new ggml::Hook(kbt_llama::detail::FindBesideCpuBackend, Log, Mode() == "check"),
        ReportAndFree);
  contexts.latest = context->hook;
  return context;
}

bool Skip(ggml::Tensor* node, bool is_asking, void* context) {
  return ggml::Hook::Callback(node, is_asking, static_cast<Context*>(context)->hook.get());
}

// Stops the graph at the last hidden state, so that the rest can be timed alone.
bool TimeProduct(ggml::Tensor* node, bool is_asking, void* context) {
  if (!is_asking) static_cast<Context*>(context)->product_start = Clock::now();
  return !is_asking || ggml_get_name(node) == std::string_view("result_norm");
}

// A callback costs a wait on each split of the graph, so a step has one only if it needs it.
int Compute(void* scheduler, void* graph) {
  const auto compute = KBT_REAL(ggml_backend_sched_graph_compute_async);
  const std::shared_ptr<Context> context = ContextOf(scheduler);
  if (context->has_own_callback || context->stands_aside || ggml_graph_n_nodes(graph) == 0)
    return compute(scheduler, graph);
  ggml::Tensor* const last = ggml_graph_node(graph, -1);
  const int64_t rows =
      ggml_get_name(last) == std::string_view("result_output") ? ggml_nrows(last) : 0;
  if (rows == 0 || rows > ggml::kMostRows) return compute(scheduler, graph);

  Payoff& payoff = context->payoff;
  if (context->skipped_rows > 0 && context->seconds > 0)
    payoff.KbtTook(context->skipped_rows, context->seconds);
  const bool skips = Mode() == "check" || payoff.ShouldSkip(rows);
  const bool times = !skips && !payoff.IsTimed(rows);
  if (!skips && !times)
    LogOnce("the head stands aside for some steps, where llama.cpp's own product is faster");
  context->product_start.reset();
  ggml::AllowSkipping(true);  // Every call that reads the logits is hidden below.
  const EvalCallback callback = skips ? Skip : times ? TimeProduct : nullptr;
  KBT_REAL(ggml_backend_sched_set_eval_callback)(scheduler, callback, context.get());
  const Clock::time_point start = Clock::now();
  const int status = compute(scheduler, graph);
  KBT_REAL(ggml_backend_sched_set_eval_callback)(scheduler, nullptr, nullptr);

  if (times) payoff.EngineTook(rows, SecondsSince(context->product_start.value_or(start)));
  context->stands_aside = ggml::LatestStep().stands_aside;
  if (skips && !context->stands_aside) ggml::Tail::Restore(*last);  // If the step was aborted.
  context->skipped_rows = ggml::LatestStep().deferred ? rows : 0;
  context->seconds = 0;
  if (context->skipped_rows > 0) skipper = context;
  return status;
}

// Runs kbt's work on a row of this thread's latest step, and charges the head for the time.
template <class Work>
auto Charged(Work work) {
  const Clock::time_point start = Clock::now();
  auto result = work();
  has_drawn = true;
  if (const std::shared_ptr<Context> context = skipper.lock())
    context->seconds += SecondsSince(start);
  return result;
}

std::span<float> SkippedOrEmpty(Logits logits) {
  const std::span row(static_cast<float*>(const_cast<void*>(logits.data())), logits.size());
  return !logits.ids() && row.data() && ggml::IsDeferred(row) ? row : std::span<float>();
}

absl::StatusOr<Token> PeekAnyRow(Sampler& sampler, Logits logits, const Draw& masks,
                                 int32_t threads) {
  const std::span<float> row = SkippedOrEmpty(logits);
  return Charged([&] {
    return row.empty() ? sampler.Peek(logits, masks)
                       : ggml::Peek(sampler, row, masks.mask, masks.allows, threads);
  });
}

absl::Status FillIfSkipped(Logits logits, int32_t threads) {
  const std::span<float> row = SkippedOrEmpty(logits);
  return row.empty() ? absl::OkStatus() : Charged([&] { return ggml::Fill(row, threads); });
}

void FillOrLog(llama_context* context, const float* row) {
  const absl::Status status =
      FillIfSkipped(std::span(row, ColumnsOf(context)), llama_n_threads(context));
  if (!status.ok()) LogOnce(absl::StrCat("error: these logits are NaN: ", status.message()));
}

void ForgetModel() {
  const std::scoped_lock lock(contexts.mutex);
  contexts.latest.reset();
}

[[gnu::constructor(101)]] void Register() {  // Ahead of the greeting.
  static constexpr SkippedRows kCalls = {PeekAnyRow, FillIfSkipped, ForgetModel};
  if (!Mode().empty()) skipped_rows = &kCalls;
}

}  // namespace
}  // namespace kbt::preload

// Intercepts a context's cb_eval here, since this signature is stable, while llama_context_params
// changes between releases.
KBT_INTERPOSES void ggml_backend_sched_set_eval_callback(void* scheduler, EvalCallback callback,
                                                         void* data) {
  using namespace kbt::preload;
  if (!Mode().empty()) {
    ContextOf(scheduler)->has_own_callback = callback != nullptr;
    if (callback) LogOnce("the head is off: the program has a cb_eval of its own");
  }
  KBT_REAL(ggml_backend_sched_set_eval_callback)(scheduler, callback, data);
}

KBT_INTERPOSES int ggml_backend_sched_graph_compute_async(void* scheduler, void* graph) {
  kbt::internal::ggml::LatestStep() = {};
  if (kbt::preload::has_drawn) return kbt::preload::Compute(scheduler, graph);
  return KBT_REAL(ggml_backend_sched_graph_compute_async)(scheduler, graph);
}

KBT_INTERPOSES void ggml_backend_sched_free(void* scheduler) {
  using kbt::preload::contexts;
  {
    const std::scoped_lock lock(contexts.mutex);
    contexts.by_scheduler.erase(scheduler);
  }
  KBT_REAL(ggml_backend_sched_free)(scheduler);
}

// llama.cpp copies the logits out of the graph. Of a skipped row, only the start matters.
KBT_INTERPOSES void ggml_backend_tensor_get_async(void* backend,
                                                  const kbt::internal::ggml::Tensor* tensor,
                                                  void* to, size_t offset, size_t bytes) {
  const kbt::internal::ggml::StepReport& step = kbt::internal::ggml::LatestStep();
  if (tensor != step.deferred || offset != 0 || bytes % tensor->strides[1] != 0)
    return KBT_REAL(ggml_backend_tensor_get_async)(backend, tensor, to, offset, bytes);
  for (size_t i = 0; i < bytes / tensor->strides[1]; ++i)
    std::copy_n(tensor->Row<float>(i), step.deferred_size,
                static_cast<float*>(to) + i * tensor->sizes[0]);
}

KBT_INTERPOSES float* llama_get_logits_ith(llama_context* context, int32_t index) {
  float* const row = KBT_REAL(llama_get_logits_ith)(context, index);
  if (!kbt::preload::Mode().empty()) kbt::preload::FillOrLog(context, row);
  return row;
}

KBT_INTERPOSES float* llama_get_logits(llama_context* context) {
  using namespace kbt::preload;
  float* const first = KBT_REAL(llama_get_logits)(context);
  if (Mode().empty() || !first) return first;
  const float* const last = KBT_REAL(llama_get_logits_ith)(context, -1);
  for (float* row = first; last && row <= last; row += ColumnsOf(context)) FillOrLog(context, row);
  return first;
}
