// One step of the fast path: edit, narrow, choose, report.

#ifndef KBT_SAMPLER_INTERNAL_DRAW_STEP_H_
#define KBT_SAMPLER_INTERNAL_DRAW_STEP_H_

#include <cstdint>
#include <optional>

#include "absl/status/status.h"
#include "sampler/draw.h"
#include "sampler/internal/draw/stages.h"
#include "sampler/internal/draw/workspace.h"
#include "sampler/internal/rules/noise.h"
#include "sampler/internal/state/sampler_state.h"
#include "sampler/options.h"

namespace kbt::internal {

// The calls must come in this order, which is asserted:
//
//   Explain alone, or
//   Narrow -> Kept, or
//   Narrow -> Choose -> Report, or LearnFrom and then Score
class Step {
 public:
  enum class Goal : uint8_t { kList, kReport, kScore };  // Explain or Kept; Report; Score.

  // `mask` stands for both of the draw's masks.
  Step(const SamplerState& state, Logits logits, Mask mask, const Draw& draw, Goal goal);

  absl::StatusOr<Explanation> Explain();
  absl::Status Narrow();
  Distribution Kept();
  Drawn Choose();
  absl::Status Report(Token drawn);  // Fills the draw's logprobs and kept tokens.

  // For a given token, which must have a logit: what the sampler would have learnt by drawing it,
  // and then its logprob and the entropy, which go at the end of `scores`.
  Feedback LearnFrom(Token token);
  absl::Status Score(Token token, Scale scale, Scores& scores);
  size_t vocab_size() const { return space_->row.vocab_size(); }

 private:
  enum class Phase : uint8_t { kNew, kNarrowed, kChosen, kDone };
  void Advance(Phase from, Phase to);

  StageInputs Inputs() const;
  bool NeedsOnlyTheToken() const;
  Sums SumsOfLogprobs() const { return goal_ == Goal::kScore ? Sums::kMean : Sums::kWeights; }
  SumRequest PlanScan() const;
  absl::Status Edit();
  void Run(Stage stage);
  absl::Status RunThroughCustom(std::span<const Stage> before);
  absl::Status RewriteForAdaptiveP();
  absl::Status OpenScale(Scale scale);
  absl::Status ReportLogprobs(Token drawn);

  // The logit of any token, after the stages but for adaptive-p, and as the candidates have it.
  float StagedLogit(Token id) const;
  Entry Candidate(Token id) const { return {row_ ? row_->At(id) : StagedLogit(id), id}; }

  // Turns a logit into a logprob among the candidates as they were.
  struct Normaliser {
    float top = 0;
    double temperature = 1;
    double log_z = 0;

    double Logprob(float logit) const { return Level(logit, top, temperature) - log_z; }
  };
  Normaliser Normalise() { return NormaliserOf(candidates_.LogZ()); }
  Normaliser NormaliserOf(double log_z) const {
    return {candidates_.top().logit, candidates_.divisor(), log_z};
  }
  double LogprobOf(const Normaliser& normaliser, Token id);

  const SamplerState& state_;
  const Logits logits_;
  const Mask mask_;
  const Draw& draw_;
  const Goal goal_;
  const Noise noise_;
  const Scratch<Workspace> space_;
  Candidates& candidates_;
  const Row* row_ = nullptr;  // What the candidates are of, once that is not what the stages left.
  Phase phase_ = Phase::kNew;
  double temperature_ = 1;  // As the stages set it.
  Normaliser before_rewrite_;
  std::optional<Token> winner_;  // If Narrow has found it, and left the candidates uncut.
};

}  // namespace kbt::internal

#endif  // KBT_SAMPLER_INTERNAL_DRAW_STEP_H_
