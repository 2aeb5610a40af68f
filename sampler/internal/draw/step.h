// One step of the fast path: edit, narrow, choose, report.

#ifndef KBT_SAMPLER_INTERNAL_DRAW_STEP_H_
#define KBT_SAMPLER_INTERNAL_DRAW_STEP_H_

#include <cstdint>

#include "absl/status/status.h"
#include "sampler/internal/draw/workspace.h"
#include "sampler/internal/rules/noise.h"
#include "sampler/internal/state/sampler_state.h"
#include "sampler/options.h"
#include "sampler/results.h"

namespace kbt::internal {

// The calls must come in this order, which is asserted:
//
//   Explain alone, or
//   Narrow -> Kept, if wanted -> Choose -> Report, or LearnFrom and then Score
class Step {
 public:
  Step(const SamplerState& state, Logits logits);

  absl::StatusOr<Explanation> Explain(Mask mask);
  absl::Status Narrow(Mask mask);
  Distribution Kept(Listing listing);
  Drawn Choose();
  absl::Status Report(Token drawn, const LogprobRequest& request, Logprobs& logprobs);

  // For a given token, which must have a logit: what the sampler would have learnt by drawing it,
  // and then its logprob and the entropy, which go at the end of `scores`.
  Feedback LearnFrom(Token token);
  absl::Status Score(Token token, Scale scale, Scores& scores);
  size_t vocab_size() const { return space_->row.vocab_size(); }

 private:
  enum class Phase : uint8_t { kNew, kNarrowed, kChosen, kDone };
  void Advance(Phase from, Phase to);

  absl::Status Edit(Mask mask);
  void Run(Stage stage);
  absl::StatusOr<const Row*> OpenScale(Scale scale);
  absl::Status RewriteForAdaptiveP();

  // Turns a logit into a logprob among the candidates as they were.
  struct Normaliser {
    float top = 0;
    double temperature = 1;
    double log_z = 0;

    double Logprob(float logit) const { return Level(logit, top, temperature) - log_z; }
  };
  Normaliser Normalise(double error = kFineError);
  double LogprobOf(const Row& row, const Normaliser& normaliser, Token id);

  const SamplerState& state_;
  const Logits logits_;
  const Noise noise_;
  const Scratch<Workspace> space_;
  Candidates& candidates_;
  const Row* final_row_;  // What the token is drawn from: the edited row, or adaptive-p's.
  Phase phase_ = Phase::kNew;
  double temperature_ = 1;  // As the stages set it.
  Normaliser before_rewrite_;
};

}  // namespace kbt::internal

#endif  // KBT_SAMPLER_INTERNAL_DRAW_STEP_H_
