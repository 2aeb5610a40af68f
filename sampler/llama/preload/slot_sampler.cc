#include "sampler/llama/preload/slot_sampler.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <unordered_map>

#include "sampler/internal/base/status.h"
#include "sampler/internal/rules/option_table.h"
#include "sampler/internal/rules/prefix_cuts.h"
#include "sampler/llama/preload/grammar.h"
#include "sampler/llama/preload/own_options.h"
#include "sampler/llama/preload/skipped_rows.h"
#include "sampler/llama/preload/summary.h"

namespace kbt::preload {
namespace {

absl::StatusOr<Sampler> SamplerFor(const Model& model, const std::string& request,
                                   std::string_view defaults,
                                   std::optional<size_t> foreign_after = {}) {
  KBT_ASSIGN_OR_RETURN(Reading reading,
                       ReadRequest(request, Dialect::kLlamaCpp, &model.vocabulary, defaults));
  if (reading.options.vocab_size == 0)
    reading.options.vocab_size = std::ssize(model.vocabulary.texts);
  if (std::vector<Stage>& order = reading.options.order; foreign_after) {
    if (order.empty()) order = internal::DefaultOrder();
    std::erase(order, Stage::kCustom);
    order.insert(order.begin() + static_cast<ptrdiff_t>(std::min(*foreign_after, order.size())),
                 Stage::kCustom);
  }
  return Sampler::Create(std::move(reading.options));
}

std::vector<llama_token_data> AsCandidates(const Distribution& kept, Logits logits) {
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

// What would need the grammar to test every token: nothing, listing the kept tokens, or drawing.
enum class WholeMask : uint8_t { kNever, kToList, kToDraw };
WholeMask NeedOf(const Options& options, bool has_foreign) {
  const std::vector<Stage> stages = internal::ActiveStages(options);
  if (internal::LeadingCuts(options, stages, has_foreign)) return WholeMask::kNever;
  return has_foreign || !internal::BeyondPrefixCuts(options, stages).empty() ? WholeMask::kToDraw
                                                                             : WholeMask::kToList;
}

// For the second draw at a step. Its noise is independent of the first draw's, and has no
// watermark.
Sampler SecondTry(const Sampler& sampler) { return sampler.Branch(1); }

// The tokens that the sampler keeps, likeliest first.
absl::StatusOr<std::vector<llama_token_data>> CandidatesAt(const MaskedRow& row,
                                                           const Sampler& sampler) {
  if (skipped_rows) KBT_RETURN_IF_ERROR(skipped_rows->fill(row.logits, row.threads));
  KBT_ASSIGN_OR_RETURN(
      const Distribution kept,
      sampler.Probabilities(row.logits, {.mask = row.mask, .allows = row.grammar}));
  return AsCandidates(kept, row.logits);
}

// The same, for the draw that gave `token`. Where that would test every token, and the grammar did
// not change the draw, it lists the unmasked tokens, as llama.cpp does.
absl::StatusOr<std::vector<llama_token_data>> CandidatesOfDraw(Token token, const MaskedRow& row,
                                                               Sampler& sampler) {
  if (row.is_redrawn) return CandidatesAt(row, SecondTry(sampler));
  if (row.grammar && !row.mask && NeedOf(sampler.options(), false) == WholeMask::kToList) {
    if (skipped_rows) KBT_RETURN_IF_ERROR(skipped_rows->fill(row.logits, row.threads));
    if (sampler.Peek(row.logits).value_or(-1) == token) return CandidatesAt({row.logits}, sampler);
  }
  return CandidatesAt(row, sampler);
}

}  // namespace

SlotSampler::SlotSampler(std::shared_ptr<const Model> model, std::string request, Sampler sampler)
    : model_(std::move(model)),
      request_(std::make_shared<std::string>(std::move(request))),
      text_(std::move(sampler)) {}

absl::StatusOr<llama_sampler*> SlotSampler::Make(std::shared_ptr<const Model> model,
                                                 std::string request,
                                                 std::optional<size_t> foreign_after) {
  KBT_ASSIGN_OR_RETURN(Sampler sampler,
                       SamplerFor(*model, request, model->defaults.value_or(""), foreign_after));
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

// llama.cpp drafts the first candidate. It ends a draft when that candidate's p is under
// --spec-draft-p-min, so p = -1 ends the draft.
absl::StatusOr<Token> SlotSampler::Propose(const Sampler& own, const MaskedRow& row) {
  KBT_ASSIGN_OR_RETURN(candidates_, CandidatesAt(row, own));
  if (const auto proposed = tie_.Propose(row.logits))
    candidates_ = {{proposed->token, 0, proposed->is_dropped ? -1 : candidates_[0].p}};
  // If this drafter is not tied to a target, that is the likeliest token, which is the best guess.
  return candidates_[0].id;
}

absl::StatusOr<Token> SlotSampler::PeekUnder(Mask mask, Sampler& sampler, const MaskedRow& row) {
  kbt::Draw draw = {.mask = mask, .allows = row.grammar};
  if (foreign.empty()) {
    return skipped_rows ? skipped_rows->peek(sampler, row.logits, draw, row.threads)
                        : sampler.Peek(row.logits, draw);
  }
  if (skipped_rows) KBT_RETURN_IF_ERROR(skipped_rows->fill(row.logits, row.threads));
  // llama.cpp's own samplers have a state and cannot run twice, so record the kept tokens now.
  Distribution kept;
  std::optional<Token> imposed;
  draw.stage = [&](auto ids, auto logits) { imposed = foreign.Run(ids, logits); };
  draw.kept = &kept;
  KBT_ASSIGN_OR_RETURN(Token token, sampler.Peek(row.logits, draw));
  if (imposed && Allows(mask, *imposed)) {
    const std::vector<uint32_t> only = PackMask({{*imposed}});
    token = sampler.Peek(row.logits, {.mask = only, .allows = row.grammar, .kept = &kept})
                .value_or(token);
  }
  candidates_ = AsCandidates(kept, row.logits);
  return token;
}

// Where masking first would make the grammar test every token, this does as llama.cpp does: it
// draws, asks the grammar, and masks only if that refuses.
absl::StatusOr<Token> SlotSampler::PeekUnderGrammar(Sampler& sampler, MaskedRow& row) {
  if (!row.grammar || NeedOf(sampler.options(), !foreign.empty()) != WholeMask::kToDraw)
    return PeekUnder(row.mask, sampler, row);
  MaskedRow unmasked = {.logits = row.logits, .threads = row.threads};
  absl::StatusOr<Token> token = PeekUnder(std::nullopt, sampler, unmasked);
  uint8_t is_allowed = 0;
  if (token.ok()) row.grammar({&*token, 1}, {&is_allowed, 1});
  if (is_allowed) {
    row = std::move(unmasked);
    return token;
  }
  Sampler second = SecondTry(sampler);
  row.is_redrawn = true;
  token = PeekUnder(row.mask, second, row);
  KBT_RETURN_IF_ERROR(sampler.Restore(second.checkpoint()));  // Mirostat learns from this draw.
  return token;
}

// The operator's bans and budget beat llama.cpp's budget, whose message a client may have written.
absl::StatusOr<Token> SlotSampler::Peek(Sampler& sampler, MaskedRow& row) {
  if (is_drafting) return Propose(sampler, row);
  KBT_RETURN_IF_ERROR(model_->defaults.status());
  const summary::Clock::time_point start = summary::Clock::now();
  has_closed_block_ &= row.forced.has_value();
  absl::StatusOr<Token> token = absl::Status(kNoCandidate, "");
  if (row.forced && !has_closed_block_) token = PeekUnder(row.forced, sampler, row);
  if (token.ok()) row.mask = row.forced;
  if (token.status().code() == kNoCandidate) token = PeekUnderGrammar(sampler, row);
  KBT_RETURN_IF_ERROR(token.status());
  const std::vector<Token>& end = sampler.options().reasoning_end;
  has_closed_block_ |= row.forced && !end.empty() && *token == end.back();
  place_ = sampler.output().size();
  for (; record_->loops_broken < sampler.loops_broken(); ++record_->loops_broken)
    summary::BrokeLoop();
  summary::Drew(start, !row.is_redrawn && sampler.marks());
  return token;
}

Token SlotSampler::Draw(MaskedRow row) {
  if (is_drafting && request_) BecomeDrafter();
  if (!is_drafting) tie_.TargetDraws(text_);
  if (text_.awaits_a_token() && turn != Turn::kRefused && !is_drafting && failure_.ok()) {
    LogOnce("this program draws again without accepting a token, so each draw takes new noise");
    text_.RenewNoise();
  }
  MaskedRow& kept = row_.emplace(std::move(row));
  candidates_.clear();
  if (failure_.ok()) {
    const absl::StatusOr<Token> token =
        text_.Draw([&](Sampler& sampler) { return Peek(sampler, kept); });
    token_ = token.value_or(0);
    failure_ = token.status();
  }
  if (failure_.ok()) {
    if (verified_) ++*verified_;
    return token_;
  }
  // A failure inside a draft is deferred, but only once. A server that restores a checkpoint comes
  // back to the same place, and would otherwise retry for ever.
  if (!is_drafting && (verified_.value_or(0) == 0 || record_->has_deferred)) Fail();
  return token_ = model_->end;
}

void SlotSampler::Fail() {
  verified_.reset();
  summary::Failed();
  ThrowIfCaught(absl::StrCat("kbt: ", failure_.message()));
  Log(absl::StrCat("error: this text ends here, since this program cannot fail one request: ",
                   failure_.message()));
  summary::ExitWithFailure();
}

std::vector<Token> SlotSampler::Verify(const std::function<std::vector<Token>()>& verify) {
  verified_ = 0;
  std::vector<Token> tokens = verify();
  if (const std::optional<size_t> drawn = std::exchange(verified_, {}); drawn && !failure_.ok()) {
    tokens.resize(*drawn);
    record_->has_deferred = true;
  }
  return tokens;
}

void SlotSampler::CheckAccepted(Token token) {
  constexpr size_t kLongestDraft = 256;
  const std::optional<size_t> place = std::exchange(place_, {});
  if (!place) return;
  std::map<size_t, Token>& accepted = record_->accepted;
  const auto earlier = accepted.find(*place);
  if (token != token_ && (earlier == accepted.end() || earlier->second != token)) {
    constexpr char kWhy[] = "this program took another token than the one that kbt drew";
    LogOnce(kWhy);
    if (HasOwnOptions()) failure_ = internal::Refuse("--kbt-options cannot apply: ", kWhy);
  }
  if (!verified_) return;
  accepted[*place] = token;
  if (accepted.size() > kLongestDraft) accepted.erase(accepted.begin());
}

llama_token_data_array* SlotSampler::Candidates() {
  if (!row_ && candidates_.empty()) return nullptr;
  if (candidates_.empty() && failure_.ok()) {
    text_.LookBack([&](Sampler& sampler) {
      candidates_ = CandidatesOfDraw(token_, *row_, sampler).value_or(candidates_);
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
  if (failure_.ok() && !is_drafting) CheckAccepted(token);
  text_.Accept(token);
  if (record_->loops_broken > 0 &&
      std::ranges::count(model_->vocabulary.end_of_generation, token) > 0) {
    text_.LookAhead([](const Sampler& sampler) {
      if (sampler.ended_turn())
        Log(absl::StrCat("ended a turn that kept looping, after ", sampler.output().size(),
                         " tokens"));
    });
  }
  foreign.Accept(token);
  if (is_drafting) tie_.DrafterAccepts();
  turn = Turn::kNew;
}

void SlotSampler::Reset() {
  text_.Reset();
  foreign.Reset();
  record_ = std::make_shared<Record>();
  place_.reset();
  failure_ = {};
  candidates_.clear();
  row_.reset();
}

}  // namespace kbt::preload
