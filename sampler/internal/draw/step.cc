#include "sampler/internal/draw/step.h"

#include <algorithm>
#include <cmath>

#include "sampler/errors.h"
#include "sampler/internal/base/assert.h"
#include "sampler/internal/base/status.h"
#include "sampler/internal/draw/bracket.h"
#include "sampler/internal/draw/processed.h"
#include "sampler/internal/rules/option_table.h"

namespace kbt::internal {
namespace {

// One level has nothing to show, so if finite masks leave no more, they are shown as energies,
// unless the temperature was solved for without them.
void ShowFiniteMasks(const Row& with_masks, bool is_solved, Explanation& explanation) {
  std::vector<float> all(explanation.logits.size());
  with_masks.WriteOut(all);
  // Without the masks, a soft rule may have yielded.
  for (size_t id = 0; id < all.size(); ++id) all[id] = std::max(all[id], explanation.logits[id]);
  const Spread live = SpreadOf(explanation.logits, 0);
  const size_t count = SpreadOf(all, 0).count - live.count;
  if (live.top == live.bottom && !is_solved) {
    explanation.logits = std::move(all);
  } else if (count > 0) {
    explanation.note = absl::StrCat(count, count == 1 ? " logit lies" : " logits lie",
                                    " 5,000 or more under the best, which counts as a mask.");
  }
}

}  // namespace

Step::Step(const SamplerState& state, Logits logits, Mask mask, const Draw& draw, Goal goal)
    : state_(state),
      logits_(logits),
      mask_(mask),
      draw_(draw),
      goal_(goal),
      noise_(state.noise()),
      candidates_(space_->candidates) {}

void Step::Advance(Phase from, Phase to) {
  KBT_ASSERT(phase_ == from);
  phase_ = to;
}

StageInputs Step::Inputs() const {
  return {state_.options, state_.feedback, noise_, space_->row.vocab_size()};
}

// Raw logprobs do not depend on the stages.
bool Step::NeedsOnlyTheToken() const {
  return goal_ != Goal::kList && !draw_.stage && !draw_.kept &&
         (!draw_.logprobs || draw_.request.scale == Scale::kRaw);
}

// The scan can make one set of sums. Any other takes a pass of its own, with the same result.
SumRequest Step::PlanScan() const {
  const Options& o = state_.options;
  const Scale scale = draw_.request.scale;
  const bool has_logprobs = draw_.logprobs && goal_ != Goal::kList;
  const std::optional<SumRequest> cut =
      SumsOfFirstCut(state_.stages, Inputs(), !NeedsOnlyTheToken() && scale != Scale::kTempered);
  if (cut && cut->kind != Sums::kNone) return *cut;
  if (!has_logprobs || (scale == Scale::kFinal && cut)) return {};
  if (scale == Scale::kRaw) return {SumsOfLogprobs(), 1, /*is_raw=*/true};
  return {o.temperature > 0 ? SumsOfLogprobs() : Sums::kNone, o.temperature};
}

absl::Status Step::Edit() {
  const Options& options = state_.options;
  if (options.mirostat == 1 && logits_.ids() && options.vocab_size == 0) {
    return Refuse("mirostat 1 on a short list needs vocab_size");
  }
  KBT_RETURN_IF_ERROR(draw_.processed
                          ? LoadProcessed(state_, logits_, *draw_.processed, mask_, *space_)
                          : state_.Edit(logits_, mask_, space_->repeats, space_->row, PlanScan()));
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
  internal::Narrow(stage, Inputs(), candidates_);
  if (stage == Stage::kTemperature) temperature_ = candidates_.temperature();
}

absl::StatusOr<Explanation> Step::Explain() {
  Advance(Phase::kNew, Phase::kDone);
  KBT_RETURN_IF_ERROR(Edit());
  Explanation explanation;
  const bool size_is_known = !logits_.ids() || state_.options.vocab_size > 0;
  explanation.logits.resize(size_is_known ? space_->row.vocab_size() : space_->row.view().size);
  space_->row.WriteOut(explanation.logits);
  if (!draw_.processed) {
    KBT_RETURN_IF_ERROR(state_.Edit(logits_, mask_, space_->repeats, space_->plain_row, {},
                                    /*kills_finite_masks=*/false));
    ShowFiniteMasks(space_->plain_row, state_.options.target_entropy.has_value(), explanation);
  }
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
  const Entry first_kept = candidates_.top();
  if (state_.options.adaptive_target) KBT_RETURN_IF_ERROR(RewriteForAdaptiveP());
  explanation.entropy_after_cut = candidates_.Weigh().entropy();
  candidates_.Open(space_->row);
  explanation.first_kept_rank = candidates_.CountThrough(first_kept);
  explanation.entropy_before_cut =
      explanation.temperature == 0
          ? std::log(candidates_.CountThrough(AfterAll(candidates_.top().logit)))
          : candidates_.WeighAt(explanation.temperature).entropy();
  explanation.choices_before_cut = std::exp(explanation.entropy_before_cut);
  explanation.choices_after_cut = std::exp(explanation.entropy_after_cut);
  return explanation;
}

absl::Status Step::Narrow() {
  Advance(Phase::kNew, Phase::kNarrowed);
  KBT_RETURN_IF_ERROR(Edit());
  std::span<const Stage> stages = state_.stages;
  if (state_.can_bracket_temperature && NeedsOnlyTheToken()) {
    winner_ = DrawWithinBracket(space_->row, stages, Inputs(), candidates_);
    if (winner_) return absl::OkStatus();
  }
  if (draw_.stage) {
    const size_t place = PlaceOfCustomStage(state_.options, stages);
    KBT_RETURN_IF_ERROR(RunThroughCustom(stages.first(place)));
    stages = stages.subspan(place);
  }
  for (const Stage stage : stages) Run(stage);
  return state_.options.adaptive_target ? RewriteForAdaptiveP() : absl::OkStatus();
}

// A temperature of 0 picks the best token only after the custom stage. Typical-p and XTC do nothing
// once that is picked, so in between they are left out, and cannot drop it.
absl::Status Step::RunThroughCustom(std::span<const Stage> before) {
  for (const Stage stage : before) {
    if (stage == Stage::kTemperature) {
      temperature_ = ChooseTemperature(state_.options, candidates_);
      if (temperature_ > 0) candidates_.SetTemperature(temperature_);
    } else if (temperature_ > 0 || (stage != Stage::kTypicalP && stage != Stage::kXtc)) {
      Run(stage);
    }
  }
  const uint64_t revision = state_.revision;
  KBT_RETURN_IF_ERROR(space_->custom_row.Run(
      draw_.stage, FloorOfFiniteMasks(0, MaskTemperature(state_.options)), candidates_));
  if (state_.revision != revision) return Refuse("the custom stage changed its own sampler");
  if (temperature_ == 0) candidates_.SetTemperature(0);
  return absl::OkStatus();
}

float Step::StagedLogit(Token id) const {
  return draw_.stage ? space_->custom_row.At(id) : space_->row.At(id);
}

// Adaptive-p does not keep the ranking, so no range of the row can stand for its result.
absl::Status Step::RewriteForAdaptiveP() {
  const auto [ids, probabilities, log_z] = candidates_.All();
  before_rewrite_ = NormaliserOf(log_z);
  float* logits = space_->list_logits.Fit(space_->row.most_alive());
  ActiveKernels().adapt(probabilities, state_.feedback.Aim(state_.options), logits);
  row_ = &space_->plain_row;
  const Logits list = std::span(logits, ids.size());
  // The ids rise, so if the last is at its own place, all are.
  return space_->OpenPlain(ids.back() + 1 == std::ssize(ids) ? list : Logits::ShortList(ids, list));
}

Distribution Step::Kept() {
  KBT_ASSERT(phase_ != Phase::kNew);
  if (draw_.listing == Listing::kById) {
    const auto [ids, probabilities, log_z] = candidates_.All();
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
  const Token token = winner_ ? *winner_ : candidates_.GumbelArgmax(noise_).id;
  KBT_ASSERT(std::isfinite(space_->row.At(token)));
  return {token, LearnFrom(token)};
}

Feedback Step::LearnFrom(Token token) {
  const Options& options = state_.options;
  if (options.mirostat == 0 && !options.adaptive_target) return state_.feedback;
  if (!candidates_.Contains(Candidate(token))) return state_.feedback;
  const Normaliser normaliser = options.adaptive_target ? before_rewrite_ : Normalise();
  return state_.feedback.After(options, normaliser.Logprob(StagedLogit(token)));
}

// Makes the candidates the tokens of this scale. There is scratch memory for one set of candidates,
// so on any scale but the final one the stages' work is lost.
absl::Status Step::OpenScale(Scale scale) {
  if (scale == Scale::kFinal) return absl::OkStatus();
  if (scale == Scale::kRaw && (draw_.processed || !space_->row.Unedit())) {
    row_ = &space_->plain_row;
    return Within(space_->OpenPlain(logits_, state_.options.vocab_size, {SumsOfLogprobs(), 1}),
                  "raw logprobs");
  }
  row_ = &space_->row;
  candidates_.Open(space_->row);
  return absl::OkStatus();
}

double Step::LogprobOf(const Normaliser& normaliser, Token id) {
  const Entry entry = Candidate(id);
  return candidates_.Contains(entry) ? normaliser.Logprob(entry.logit) : -INFINITY;
}

absl::Status Step::Score(Token token, Scale scale, Scores& scores) {
  Advance(Phase::kChosen, Phase::kDone);
  KBT_RETURN_IF_ERROR(OpenScale(scale));
  if (scale == Scale::kTempered) candidates_.SetTemperature(temperature_);
  const Moments moments = candidates_.Estimate(Sums::kMean);
  scores.logprobs.push_back(LogprobOf(NormaliserOf(moments.log_z), token));
  scores.entropies.push_back(moments.entropy());
  return absl::OkStatus();
}

// Listing the kept tokens packs them, which would change the last bits of final logprobs. Those of
// another scale come last, since they close the kept tokens.
absl::Status Step::Report(Token drawn) {
  Advance(Phase::kChosen, Phase::kDone);
  const bool is_final = draw_.request.scale == Scale::kFinal;
  if (draw_.logprobs && is_final) KBT_RETURN_IF_ERROR(ReportLogprobs(drawn));
  if (draw_.kept) *draw_.kept = Kept();
  return draw_.logprobs && !is_final ? ReportLogprobs(drawn) : absl::OkStatus();
}

absl::Status Step::ReportLogprobs(Token drawn) {
  const LogprobRequest& request = draw_.request;
  Logprobs& logprobs = *draw_.logprobs;
  KBT_RETURN_IF_ERROR(CheckEachId(request.named, space_->row.vocab_size(), "the logprob request"));
  KBT_RETURN_IF_ERROR(OpenScale(request.scale));

  // The rank comes first, since a temperature of 0 leaves only the top.
  logprobs.rank = 1 + candidates_.CountThrough(JustBefore(Candidate(drawn)));
  if (request.scale == Scale::kTempered) candidates_.SetTemperature(temperature_);
  const Normaliser normaliser = NormaliserOf(candidates_.Estimate(Sums::kWeights).log_z);
  const auto score = [&](Token id) { return TokenLogprob{id, LogprobOf(normaliser, id)}; };
  logprobs.token = drawn;
  logprobs.logprob = score(drawn).logprob;

  logprobs.named.clear();
  for (const Token id : request.named) logprobs.named.push_back(score(id));
  logprobs.top.clear();
  for (const Entry entry : candidates_.Head(request.top)) logprobs.top.push_back(score(entry.id));
  return absl::OkStatus();
}

}  // namespace kbt::internal
