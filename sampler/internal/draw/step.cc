#include "sampler/internal/draw/step.h"

#include <algorithm>
#include <cmath>

#include "sampler/errors.h"
#include "sampler/internal/base/assert.h"
#include "sampler/internal/base/status.h"
#include "sampler/internal/draw/stages.h"
#include "sampler/internal/rules/option_table.h"

namespace kbt::internal {
namespace {

std::string NoteOnMasks(Logits logits, float floor) {
  size_t count = 0;
  for (size_t i = 0; i < logits.size(); ++i) count += logits[i] <= floor && logits[i] != kDead;
  if (count == 0) return "";
  return absl::StrCat(count, count == 1 ? " logit lies" : " logits lie",
                      " 5,000 or more under the best, which counts as a mask.");
}

}  // namespace

Step::Step(const SamplerState& state, Logits logits)
    : state_(state),
      logits_(logits),
      noise_(state.noise()),
      candidates_(space_->candidates),
      final_row_(&space_->row) {}

void Step::Advance(Phase from, Phase to) {
  KBT_ASSERT(phase_ == from);
  phase_ = to;
}

absl::Status Step::Edit(Mask mask) {
  const Options& options = state_.options;
  if (options.mirostat == 1 && logits_.ids() && options.vocab_size == 0) {
    return Refuse("mirostat 1 on a short list needs vocab_size");
  }
  KBT_RETURN_IF_ERROR(state_.Edit(logits_, mask, space_->repeats, space_->row));
  if (space_->row.best().logit == kDead) {
    const std::optional<Token> forced = state_.editor.forced();
    if (!forced) return NoCandidate();
    return {kNoCandidate, absl::StrCat("no_candidate: reasoning_budget forces token ", *forced,
                                       ", which is -inf or masked out")};
  }
  candidates_.Open(space_->row);
  return absl::OkStatus();
}

void Step::Run(Stage stage) {
  internal::Narrow(stage, {state_.options, state_.feedback, noise_, space_->row.vocab_size()},
                   candidates_);
}

absl::StatusOr<Explanation> Step::Explain(Mask mask) {
  Advance(Phase::kNew, Phase::kDone);
  KBT_RETURN_IF_ERROR(Edit(mask));
  Explanation explanation;
  const bool size_is_known = !logits_.ids() || state_.options.vocab_size > 0;
  explanation.logits.resize(size_is_known ? space_->row.vocab_size() : space_->row.view().size);
  for (Token id = 0; id < std::ssize(explanation.logits); ++id)
    explanation.logits[id] = space_->row.At(id);
  for (const Stage stage : state_.stages) {
    if (stage == Stage::kAdaptiveP) continue;
    const Normaliser before = Normalise();
    const size_t count = candidates_.Count();
    Run(stage);
    const double log_kept =
        before.Logprob(candidates_.top().logit) + candidates_.LogZAt(before.temperature);
    const size_t left = candidates_.Count();
    explanation.cuts.push_back(
        {stage, count, left, left == count ? 0 : std::max(0.0, -std::expm1(log_kept))});
  }
  explanation.temperature = candidates_.temperature();
  explanation.note =
      NoteOnMasks(logits_, FloorOfFiniteMasks(space_->row.raw_top(), state_.options));

  const Entry first_kept = candidates_.top();
  if (state_.options.adaptive_target) KBT_RETURN_IF_ERROR(RewriteForAdaptiveP());
  explanation.entropy_after_cut = candidates_.Weigh(kEntropyError).entropy();
  candidates_.Open(space_->row);
  explanation.first_kept_rank = candidates_.CountThrough(first_kept);
  explanation.entropy_before_cut =
      explanation.temperature == 0
          ? std::log(candidates_.CountThrough(AfterAll(candidates_.top().logit)))
          : candidates_.WeighAt(explanation.temperature, kEntropyError).entropy();
  explanation.choices_before_cut = std::exp(explanation.entropy_before_cut);
  explanation.choices_after_cut = std::exp(explanation.entropy_after_cut);
  return explanation;
}

absl::Status Step::Narrow(Mask mask) {
  Advance(Phase::kNew, Phase::kNarrowed);
  KBT_RETURN_IF_ERROR(Edit(mask));
  for (const Stage stage : state_.stages) Run(stage);
  temperature_ = candidates_.temperature();
  return state_.options.adaptive_target ? RewriteForAdaptiveP() : absl::OkStatus();
}

// Adaptive-p does not keep the ranking, so no range of the row can stand for its result.
absl::Status Step::RewriteForAdaptiveP() {
  before_rewrite_ = Normalise();
  const double aim = state_.feedback.Aim(state_.options);
  const auto [ids, probabilities] = candidates_.All();
  float* logits = space_->list_logits.Fit(space_->row.most_alive());
  for (size_t i = 0; i < ids.size(); ++i) logits[i] = AdaptiveLogit(probabilities[i], aim);
  final_row_ = &space_->plain_row;
  return space_->OpenPlain(Logits::ShortList(ids, std::span(logits, ids.size())));
}

Step::Normaliser Step::Normalise(double error) {
  return {candidates_.top().logit, candidates_.divisor(), candidates_.LogZ(error)};
}

Distribution Step::Kept(Listing listing) {
  Advance(Phase::kNarrowed, Phase::kNarrowed);
  if (listing == Listing::kById) {
    const auto [ids, probabilities] = candidates_.All();
    return {{ids.begin(), ids.end()}, {probabilities.begin(), probabilities.end()}};
  }
  const Normaliser normaliser = Normalise();
  Distribution kept;
  for (const Entry entry : candidates_.Head(kMaxVocabSize)) {
    kept.ids.push_back(entry.id);
    kept.probabilities.push_back(Weight(normaliser.Logprob(entry.logit)));
  }
  return kept;
}

Drawn Step::Choose() {
  Advance(Phase::kNarrowed, Phase::kChosen);
  const Token token = candidates_.GumbelArgmax(noise_).id;
  KBT_ASSERT(std::isfinite(space_->row.At(token)));
  return {token, LearnFrom(token)};
}

Feedback Step::LearnFrom(Token token) {
  const Options& options = state_.options;
  if (options.mirostat == 0 && !options.adaptive_target) return state_.feedback;
  if (!candidates_.Contains({final_row_->At(token), token})) return state_.feedback;
  const Normaliser normaliser = options.adaptive_target ? before_rewrite_ : Normalise();
  return state_.feedback.After(options, normaliser.Logprob(space_->row.At(token)));
}

// Makes the candidates the tokens of this scale, and returns the row that has their logits. There
// is scratch memory for one set of candidates, so on any scale but the final one the stages' work
// is lost.
absl::StatusOr<const Row*> Step::OpenScale(Scale scale) {
  if (scale == Scale::kFinal) return final_row_;
  if (scale == Scale::kRaw && space_->row.is_masked_or_edited()) {
    KBT_RETURN_IF_ERROR(
        Within(space_->OpenPlain(logits_, state_.options.vocab_size), "raw logprobs"));
    return &space_->plain_row;
  }
  if (scale == Scale::kRaw) space_->row.set_floor(kDead);
  candidates_.Open(space_->row);
  return &space_->row;
}

double Step::LogprobOf(const Row& row, const Normaliser& normaliser, Token id) {
  const Entry entry = {row.At(id), id};
  return candidates_.Contains(entry) ? normaliser.Logprob(entry.logit) : -INFINITY;
}

absl::Status Step::Score(Token token, Scale scale, Scores& scores) {
  Advance(Phase::kChosen, Phase::kDone);
  KBT_ASSIGN_OR_RETURN(const Row* row, OpenScale(scale));
  if (scale == Scale::kTempered) candidates_.SetTemperature(temperature_);
  scores.logprobs.push_back(LogprobOf(*row, Normalise(kCoarseError), token));
  scores.entropies.push_back(candidates_.Weigh(kCoarseError).entropy());
  return absl::OkStatus();
}

absl::Status Step::Report(Token drawn, const LogprobRequest& request, Logprobs& logprobs) {
  Advance(Phase::kChosen, Phase::kDone);
  KBT_RETURN_IF_ERROR(CheckEachId(request.named, space_->row.vocab_size(), "the logprob request"));
  KBT_ASSIGN_OR_RETURN(const Row* row, OpenScale(request.scale));

  // The rank comes first, since a temperature of 0 leaves only the top.
  logprobs.rank = 1 + candidates_.CountThrough(JustBefore({row->At(drawn), drawn}));
  if (request.scale == Scale::kTempered) candidates_.SetTemperature(temperature_);
  const Normaliser normaliser = Normalise(kCoarseError);
  const auto score = [&](Token id) { return TokenLogprob{id, LogprobOf(*row, normaliser, id)}; };
  logprobs.token = drawn;
  logprobs.logprob = score(drawn).logprob;

  logprobs.named.clear();
  for (const Token id : request.named) logprobs.named.push_back(score(id));
  logprobs.top.clear();
  for (const Entry entry : candidates_.Head(request.top)) logprobs.top.push_back(score(entry.id));
  return absl::OkStatus();
}

}  // namespace kbt::internal
