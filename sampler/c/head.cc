// A head, from C.

#include "sampler/head/head.h"

#include <span>
#include <utility>

#include "sampler/c/boundary.h"

struct kbt_head {
  kbt::Head head;
  kbt::Executor executor;
};

using namespace kbt::internal;

namespace {

template <class Weights>
absl::Status MakeHead(Weights weights, size_t rows, const kbt_head_options* given,
                      kbt_head** head) {
  const kbt_head_options asked = given ? *given : kbt_head_options{};
  kbt::HeadOptions options = {.soft_cap = asked.soft_cap,
                              .rounds_to_bfloat16 = asked.rounds_to_bfloat16 != 0};
  if (asked.bias) options.bias = {asked.bias, rows};
  if (asked.scale != 0) options.scale = asked.scale;
  if (asked.margin != 0) options.margin = asked.margin;
  kbt::Executor executor;
  if (asked.executor) executor = HostExecutor{asked.executor, asked.executor_context};
  KBT_ASSIGN_OR_RETURN(kbt::Head made, kbt::Head::Create(std::move(weights), options, executor));
  *head = new kbt_head{std::move(made), executor};
  return absl::OkStatus();
}

kbt::HiddenState HiddenOf(const kbt_hidden& hidden) {
  return {std::span(hidden.state, hidden.width), hidden.host};
}

kbt_status DrawFrom(kbt_sampler* sampler, const kbt_head* head, const kbt_hidden* hidden,
                    int32_t* token, decltype(&kbt::Head::Peek) draw) {
  return Guard({{"sampler", sampler}, {"head", head}, {"hidden", hidden}, {"token", token}}, [&] {
    const kbt::LazyMask allows = LazyMaskOf(hidden->lazy_mask);
    const kbt::HeadDraw how = {MaskOf(hidden->mask, hidden->mask_words), &allows, &head->executor,
                               hidden->checks != 0};
    return Store((head->head.*draw)(*sampler, HiddenOf(*hidden), how), token);
  });
}

}  // namespace

kbt_status kbt_head_create(const kbt_matrix* weights, const kbt_head_options* options,
                           kbt_head** head) {
  return Guard({{"weights", weights}, {"head", head}},
               [&] { return MakeHead(MatrixOf(*weights), weights->rows, options, head); });
}

kbt_status kbt_head_create_for_host(const kbt_host_weights* weights,
                                    const kbt_head_options* options, kbt_head** head) {
  return Guard({{"weights", weights}, {"head", head}}, [&] {
    const kbt_host_weights w = *weights;
    if (!w.read || !w.multiply) return Refuse("a callback of the weights is null");
    const auto read = [w](kbt::Token id, float* values) { w.read(w.context, id, values); };
    const auto multiply = [w](const kbt::HiddenState& state, std::span<const kbt::Token> ids,
                              float* products) {
      w.multiply(w.context, state.values.data(), state.host, ids.data(), ids.size(), products);
    };
    return MakeHead(kbt::HostWeights{w.rows, w.width, read, multiply}, w.rows, options, head);
  });
}

void kbt_head_free(kbt_head* head) { delete head; }

kbt_status kbt_sample_from(kbt_sampler* sampler, const kbt_head* head, const kbt_hidden* hidden,
                           int32_t* token) {
  return DrawFrom(sampler, head, hidden, token, &kbt::Head::Sample);
}

kbt_status kbt_peek_from(kbt_sampler* sampler, const kbt_head* head, const kbt_hidden* hidden,
                         int32_t* token) {
  return DrawFrom(sampler, head, hidden, token, &kbt::Head::Peek);
}

kbt_status kbt_head_logits(const kbt_head* head, const kbt_hidden* hidden, const int32_t* ids,
                           size_t count, float* logits) {
  return Guard({{"head", head}, {"hidden", hidden}, {"logits", logits, count}}, [&] {
    return ids ? head->head.LogitsOf(HiddenOf(*hidden), {ids, count}, {logits, count})
               : head->head.Logits(HiddenOf(*hidden), {logits, count}, head->executor);
  });
}

kbt_status kbt_head_get_counts(const kbt_head* head, kbt_head_counts* counts) {
  return Guard({{"head", head}, {"counts", counts}},
               [&] { *counts = CountsOf(head->head.counts()); });
}
