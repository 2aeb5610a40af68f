#include "sampler/llama/preload/whole_draw.h"

#include <numeric>

#include "absl/strings/str_cat.h"
#include "sampler/llama/preload/common.h"
#include "sampler/llama/preload/grammar.h"
#include "sampler/llama/preload/own_options.h"
#include "sampler/llama/preload/summary.h"

namespace kbt::preload {
namespace {

float placeholder_logit = 0;
llama_token placeholder_id = 0;

void Ask(llama_sampler* sampler, std::span<const llama_token> ids, std::span<uint8_t> allowed) {
  const auto apply = [=](auto& array) { KBT_REAL(llama_sampler_apply)(sampler, &array); };
  kbt_llama::detail::AskBy(apply, ids.data(), ids.size(), allowed.data());
}

// A budget forbids nothing, or all tokens but one.
bool IsIdleBudget(llama_sampler* sampler) {
  constexpr llama_token kTwo[] = {0, 1};
  uint8_t allowed[2];
  Ask(sampler, kTwo, allowed);
  return allowed[0] && allowed[1];
}

// kbt takes a chain only if it knows the link that chooses the token.
void CheckChooser(llama_sampler* sampler) {
  llama_sampler* last = sampler;
  for (int32_t i = 0; llama_sampler* const link = llama_sampler_chain_get(sampler, i); ++i) {
    if (Wrapped<SlotSampler>::Find(link)) return;
    last = link;
  }
  if (is_drafting) return;
  const std::string why = absl::StrCat("the sampler ", llama_sampler_name(last),
                                       " chooses this program's tokens, in place of kbt");
  if (!HasOwnOptions()) return LogOnce(why);
  summary::Failed();
  ThrowIfCaught("kbt: --kbt-options cannot apply: " + why);
  Stop("--kbt-options cannot apply: " + why);
}

}  // namespace

WholeDraw::WholeDraw(llama_sampler* chain, llama_context* context, int32_t index)
    : chain_(chain), slot_(SlotSampler::AtEndOf(chain)) {
  if (!slot_ || llama_get_sampled_token_ith(context, index) != -1) return;
  columns_ = ColumnsOf(context);
  if (const float* const few = llama_get_sampled_logits_ith(context, index)) {
    const size_t count = llama_get_sampled_logits_count_ith(context, index);
    row_ = {Logits::ShortList({llama_get_sampled_candidates_ith(context, index), count},
                              std::span(few, count))};
  } else if (const float* const row = KBT_REAL(llama_get_logits_ith)(context, index)) {
    row_ = {std::span(row, columns_)};
  } else {
    return;
  }
  row_.threads = llama_n_threads(context);
  current = this;
}

void WholeDraw::Apply(llama_sampler* sampler, llama_token_data_array& array) {
  if (sampler == chain_) {
    current = nullptr;
    array.data[0] = {slot_->Draw(std::move(row_)), 0, 1};
    array.selected = 0;
  } else if (Grammar* const grammar = Wrapped<Grammar>::Find(sampler); grammar && !row_.grammar) {
    row_.grammar = grammar->Mask();
    if (!row_.mask && grammar->matches_only_text())
      row_.mask = slot_->model().prefixes.MaskOf(row_.grammar);
  } else if (!IsReasoningBudget(sampler)) {
    row_.mask = MaskOf(sampler);
  } else if (!IsIdleBudget(sampler)) {
    row_.forced = MaskOf(sampler);
  }
}

// For a forced token, and for llguidance, which makes its whole mask anyway.
std::vector<uint32_t> WholeDraw::MaskOf(llama_sampler* sampler) const {
  std::vector<llama_token> ids(columns_);
  std::iota(ids.begin(), ids.end(), 0);
  std::vector<uint8_t> allowed(columns_);
  Ask(sampler, ids, allowed);
  for (llama_token& id : ids) id = allowed[id] && Allows(row_.mask, id) ? id : -1;
  return PackMask(ids);
}

}  // namespace kbt::preload

using kbt::preload::WholeDraw;

KBT_INTERPOSES float* llama_get_sampled_probs_ith(llama_context* context, int32_t index) {
  return WholeDraw::current ? nullptr : KBT_REAL(llama_get_sampled_probs_ith)(context, index);
}

KBT_INTERPOSES float* llama_get_sampled_logits_ith(llama_context* context, int32_t index) {
  if (WholeDraw::current) return &kbt::preload::placeholder_logit;
  return KBT_REAL(llama_get_sampled_logits_ith)(context, index);
}

KBT_INTERPOSES llama_token* llama_get_sampled_candidates_ith(llama_context* context,
                                                             int32_t index) {
  if (WholeDraw::current) return &kbt::preload::placeholder_id;
  return KBT_REAL(llama_get_sampled_candidates_ith)(context, index);
}

KBT_INTERPOSES uint32_t llama_get_sampled_logits_count_ith(llama_context* context, int32_t index) {
  return WholeDraw::current ? 1 : KBT_REAL(llama_get_sampled_logits_count_ith)(context, index);
}

KBT_INTERPOSES void llama_sampler_apply(llama_sampler* sampler, llama_token_data_array* array) {
  if (WholeDraw::current && sampler) return WholeDraw::current->Apply(sampler, *array);
  KBT_REAL(llama_sampler_apply)(sampler, array);
  if (sampler && array->selected >= 0 && llama_sampler_name(sampler) == std::string_view("chain"))
    kbt::preload::CheckChooser(sampler);
}

// libllama may be linked to call its own functions, and not those that this library hides.
KBT_INTERPOSES llama_token llama_sampler_sample(llama_sampler* sampler, llama_context* context,
                                                int32_t index) {
  WholeDraw whole(sampler, context, index);
  if (!WholeDraw::current) {
    kbt::preload::CheckChooser(sampler);
    llama_get_logits_ith(context, index);  // It computes a row that the head skipped.
    return KBT_REAL(llama_sampler_sample)(sampler, context, index);
  }
  llama_token_data drawn = {};
  llama_token_data_array array = {&drawn, 1, -1, false};
  whole.Apply(sampler, array);
  llama_sampler_accept(sampler, drawn.id);
  return drawn.id;
}

KBT_INTERPOSES bool llama_set_sampler(llama_context* context, int32_t sequence,
                                      llama_sampler* chain) {
  const bool is_ours = kbt::preload::SlotSampler::AtEndOf(chain) != nullptr;
  if (is_ours)
    kbt::preload::LogOnce("--backend-sampling has no effect: kbt draws each token, on the CPU");
  return KBT_REAL(llama_set_sampler)(context, sequence, is_ours ? nullptr : chain) && !is_ours;
}
