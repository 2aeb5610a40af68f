#include "sampler/internal/draw/step.h"

#include <algorithm>
#include <cmath>

#include "sampler/internal/base/status.h"
#include "sampler/internal/draw/stages.h"
#include "sampler/internal/rules/option_table.h"

namespace kbt::internal {

Step::Step(const Sequence& sequence, Logits logits)
    : sequence_(sequence),
      logits_(logits),
      clocks_(sequence.clocks()),
      space_(Workspace::Borrow()),
      window_(space_->window),
      raced_row_(&space_->row) {}

absl::Status Step::Edit(Mask mask) {
  const Options& options = sequence_.options;
  if (options.mirostat == 1 && logits_.ids() && options.vocab_size == 0) {
    return Refuse("mirostat 1 on a short list needs vocab_size");
  }
  KBT_RETURN_IF_ERROR(
      space_->row.Load(logits_, options.vocab_size, mask, sequence_.editor.allowed()));
  KBT_RETURN_IF_ERROR(sequence_.CheckIdsFit(space_->row.vocab_size()));
  sequence_.editor.Apply(options, sequence_.history, space_->repeats, space_->row);
  KBT_RETURN_IF_ERROR(space_->row.Finish());
  window_.Open(space_->row);
  return absl::OkStatus();
}

void Step::Run(Stage stage) {
  internal::Narrow(
      stage, {sequence_.options, sequence_.feedback, clocks_, space_->row.vocab_size()}, window_);
}

Explanation Step::Explain() {
  Explanation explanation;
  const bool size_is_known = !logits_.ids() || sequence_.options.vocab_size > 0;
  explanation.logits.resize(size_is_known ? space_->row.vocab_size() : space_->row.view().size);
  for (Token id = 0; id < std::ssize(explanation.logits); ++id)
    explanation.logits[id] = space_->row.At(id);
  for (const Stage stage : sequence_.stages) {
    if (stage == Stage::kAdaptiveP) continue;
    const Normaliser before = Normalise();
    const size_t count = window_.Count();
    Run(stage);
    const double log_kept =
        before.Logprob(window_.top().logit) + window_.LogZAt(before.temperature);
    const size_t left = window_.Count();
    explanation.cuts.push_back(
        {stage, count, left, left == count ? 0 : std::max(0.0, -std::expm1(log_kept))});
  }
  explanation.temperature = window_.temperature();
  return explanation;
}

absl::Status Step::Narrow() {
  for (const Stage stage : sequence_.stages) Run(stage);
  temperature_ = window_.temperature();
  return sequence_.options.adaptive_target ? RewriteForAdaptiveP() : absl::OkStatus();
}

// Adaptive-p does not keep the ranking, so no range of the row can stand for its result.
absl::Status Step::RewriteForAdaptiveP() {
  before_rewrite_ = Normalise();
  const double aim = sequence_.feedback.Aim(sequence_.options);
  const auto [ids, probabilities] = window_.All();
  float* logits = space_->list_logits.Fit(space_->row.view().size);
  for (size_t i = 0; i < ids.size(); ++i) logits[i] = AdaptiveLogit(probabilities[i], aim);
  raced_row_ = &space_->plain_row;
  return space_->OpenPlain(Logits::ShortList(ids, std::span(logits, ids.size())));
}

Step::Normaliser Step::Normalise() {
  return {window_.top().logit, window_.divisor(), window_.LogZ()};
}

Distribution Step::Kept(Listing listing) {
  if (listing == Listing::kById) {
    const auto [ids, probabilities] = window_.All();
    return {{ids.begin(), ids.end()}, {probabilities.begin(), probabilities.end()}};
  }
  const Normaliser normaliser = Normalise();
  Distribution kept;
  for (const Entry entry : window_.Head(kMaxVocabSize)) {
    kept.ids.push_back(entry.id);
    kept.probabilities.push_back(Weight(normaliser.Logprob(entry.logit)));
  }
  return kept;
}

Draw Step::Race() {
  const Options& options = sequence_.options;
  const Token token = window_.Race(clocks_).id;
  if (options.mirostat == 0 && !options.adaptive_target) return {token, sequence_.feedback};
  const Normaliser normaliser = options.adaptive_target ? before_rewrite_ : Normalise();
  return {token, sequence_.feedback.After(options, normaliser.Logprob(space_->row.At(token)))};
}

absl::Status Step::Report(Token drawn, const LogprobRequest& request, Logprobs& logprobs) {
  KBT_RETURN_IF_ERROR(CheckEachId(request.named, space_->row.vocab_size(), "the logprob request"));
  const Row* row = &space_->row;
  if (request.scale == Scale::kFinal) {
    row = raced_row_;
  } else if (request.scale == Scale::kRaw && row->is_masked_or_edited()) {
    KBT_RETURN_IF_ERROR(
        Within(space_->OpenPlain(logits_, sequence_.options.vocab_size), "raw logprobs"));
    row = &space_->plain_row;
  } else {
    window_.Open(*row);
  }

  logprobs.rank = 1 + window_.CountThrough(JustBefore({row->At(drawn), drawn}));
  if (request.scale == Scale::kTempered) window_.SetTemperature(temperature_);
  const Normaliser normaliser = Normalise();
  const auto score = [&](Token id) {
    const Entry entry = {row->At(id), id};
    return TokenLogprob{id, window_.Contains(entry) ? normaliser.Logprob(entry.logit) : -INFINITY};
  };
  logprobs.token = drawn;
  logprobs.logprob = score(drawn).logprob;

  logprobs.named.clear();
  for (const Token id : request.named) logprobs.named.push_back(score(id));
  logprobs.top.clear();
  for (const Entry entry : window_.Head(request.top)) logprobs.top.push_back(score(entry.id));
  return absl::OkStatus();
}

}  // namespace kbt::internal
