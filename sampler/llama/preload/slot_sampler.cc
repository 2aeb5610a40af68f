#include "sampler/llama/preload/slot_sampler.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <unordered_map>

#include "sampler/internal/base/status.h"
#include "sampler/llama/preload/grammar.h"
#include "sampler/llama/preload/skipped_rows.h"

namespace kbt::preload {
namespace {

absl::StatusOr<Sampler> SamplerFor(const Model& model, const std::string& request,
                                   std::string_view defaults) {
  KBT_ASSIGN_OR_RETURN(Reading reading,
                       ReadRequest(request, Dialect::kLlamaCpp, &model.vocabulary, defaults));
  if (reading.options.vocab_size == 0)
    reading.options.vocab_size = std::ssize(model.vocabulary.texts);
  return Sampler::Create(std::move(reading.options));
}

}  // namespace

absl::StatusOr<std::vector<llama_token_data>> CandidatesAt(const MaskedRow& row,
                                                           const Sampler& sampler) {
  const Logits logits = row.logits;
  if (skipped_rows) KBT_RETURN_IF_ERROR(skipped_rows->fill(logits, row.threads));
  KBT_ASSIGN_OR_RETURN(const Distribution kept,
                       sampler.Probabilities(logits, {.mask = row.mask, .allows = row.grammar}));
  std::unordered_map<Token, size_t> places;  // In a short list.
  for (size_t i = 0; logits.ids() && i < logits.size(); ++i) places[(*logits.ids())[i]] = i;
  std::vector<llama_token_data> candidates;
  for (size_t i = 0; i < kept.ids.size(); ++i) {
    const Token id = kept.ids[i];
    candidates.push_back(
        {id, logits[logits.ids() ? places[id] : id], static_cast<float>(kept.probabilities[i])});
  }
  // Adaptive-p's probabilities do not follow the ranks.
  if (!std::ranges::is_sorted(candidates, std::greater(), &llama_token_data::p))
    std::ranges::stable_sort(candidates, std::greater(), &llama_token_data::p);
  return candidates;
}

SlotSampler::SlotSampler(std::shared_ptr<const Model> model, std::string request, Sampler sampler)
    : model_(std::move(model)),
      request_(std::make_shared<std::string>(std::move(request))),
      text_(std::move(sampler)) {}

absl::StatusOr<llama_sampler*> SlotSampler::Make(std::shared_ptr<const Model> model,
                                                 std::string request) {
  KBT_ASSIGN_OR_RETURN(Sampler sampler, SamplerFor(*model, request, model->defaults.value_or("")));
  return Wrapped<SlotSampler>::Make(
      new SlotSampler(std::move(model), std::move(request), std::move(sampler)));
}

SlotSampler* SlotSampler::AtEndOf(llama_sampler* chain) {
  llama_sampler* last = nullptr;
  for (int32_t i = 0; llama_sampler* const link = llama_sampler_chain_get(chain, i); ++i)
    last = link;
  return Wrapped<SlotSampler>::Find(last);
}

// A drafter's own sampler sees too little of the text to follow the operator's options.
void SlotSampler::BecomeDrafter() {
  if (absl::StatusOr<Sampler> plain = SamplerFor(*model_, *request_, ""); plain.ok())
    text_ = Text(*std::move(plain));
  request_.reset();
}

// llama.cpp takes the first candidate, and stops before it if its p is under the user's least.
absl::StatusOr<Token> SlotSampler::Propose(const Sampler& own, const MaskedRow& row) {
  KBT_ASSIGN_OR_RETURN(candidates_, CandidatesAt(row, own));
  if (const auto proposed = tie_.Propose(row.logits))
    candidates_ = {{proposed->token, 0, proposed->is_dropped ? -1 : candidates_[0].p}};
  return candidates_[0].id;  // With no tie, the likeliest is best.
}

absl::StatusOr<Token> SlotSampler::Peek(Sampler& sampler, const MaskedRow& row) {
  if (is_drafting) return Propose(sampler, row);
  KBT_RETURN_IF_ERROR(model_->defaults.status());
  const kbt::Draw masks = {.mask = row.mask, .allows = row.grammar};
  return skipped_rows ? skipped_rows->peek(sampler, row.logits, masks, row.threads)
                      : sampler.Peek(row.logits, masks);
}

Token SlotSampler::Draw(MaskedRow row) {
  if (is_drafting && request_) BecomeDrafter();
  if (!is_drafting) tie_.TargetDraws(text_);
  if (text_.awaits_a_token() && turn != Turn::kRefused && !is_drafting) {
    LogOnce("this program draws again without accepting a token, so each draw takes new noise");
    text_.RenewNoise();
  }
  const MaskedRow& kept = row_.emplace(std::move(row));
  candidates_.clear();
  if (failure_.ok()) {
    const absl::StatusOr<Token> token =
        text_.Draw([&](Sampler& sampler) { return Peek(sampler, kept); });
    token_ = token.value_or(model_->end);
    failure_ = token.status();
  }
  if (failure_.ok() || is_drafting) return token_;
  ThrowIfCaught(absl::StrCat("kbt: ", failure_.message()));
  Log(absl::StrCat("error: this text ends here, since this program cannot fail one request: ",
                   failure_.message()));
  return token_;
}

llama_token_data_array* SlotSampler::Candidates() {
  if (!row_ && candidates_.empty()) return nullptr;
  if (candidates_.empty() && failure_.ok()) {
    text_.LookBack([&](const Sampler& sampler) {
      candidates_ = CandidatesAt(*row_, sampler).value_or(candidates_);
    });
  }
  const auto selected =
      std::ranges::find(candidates_, token_, &llama_token_data::id) - candidates_.begin();
  if (selected == std::ssize(candidates_)) candidates_.push_back({token_, 0, 0});  // It failed.
  array_ = {candidates_.data(), candidates_.size(), selected, true};
  return &array_;
}

void SlotSampler::Apply(llama_token_data_array& array) {
  std::vector<Token> ids(array.size);
  std::vector<float> values(array.size);
  bool is_a_row = array.size == model_->vocabulary.texts.size();
  for (size_t i = 0; i < array.size; ++i) {
    ids[i] = array.data[i].id;
    values[i] = array.data[i].logit;
    is_a_row &= static_cast<size_t>(ids[i]) == i;
  }
  Draw({is_a_row ? values : Logits::ShortList(ids, values)});
  turn = turn == Turn::kNew || turn == Turn::kDrawnUnmasked ? Turn::kDrawnUnmasked : Turn::kNew;
  const llama_token_data_array& kept = *Candidates();
  if (array.size < kept.size) array.data = kept.data;
  if (array.data != kept.data) std::copy_n(kept.data, kept.size, array.data);
  array = {array.data, kept.size, kept.selected, false};
  row_.reset();
}

void SlotSampler::Accept(Token token) {
  text_.Accept(token);
  if (is_drafting) tie_.DrafterAccepts();
  turn = Turn::kNew;
}

void SlotSampler::Reset() {
  text_.Reset();
  failure_ = {};
  candidates_.clear();
  row_.reset();
}

}  // namespace kbt::preload
