// One step of the fast path: edit, narrow, race, report.

#ifndef KBT_SAMPLER_INTERNAL_DRAW_STEP_H_
#define KBT_SAMPLER_INTERNAL_DRAW_STEP_H_

#include <cstdint>
#include <vector>

#include "absl/status/status.h"
#include "sampler/internal/rules/clocks.h"

#include "sampler/internal/draw/workspace.h"
#include "sampler/internal/edit/sequence.h"
#include "sampler/options.h"
#include "sampler/results.h"

namespace kbt::internal {

// Call Edit, and then Explain or Narrow. After Narrow, call Kept, or Race and perhaps Report.
// It borrows the thread's workspace, so one Step lives at a time.
class Step {
 public:
  Step(const Sequence& sequence, Logits logits);

  absl::Status Edit(Mask mask);
  Explanation Explain();
  absl::Status Narrow();
  Distribution Kept(Listing listing);
  Draw Race();
  absl::Status Report(Token drawn, const LogprobRequest& request, Logprobs& logprobs);

 private:
  void Run(Stage stage);
  absl::Status RewriteForAdaptiveP();

  // Turns a logit into a logprob of the window as it was.
  struct Normaliser {
    float top = 0;
    double temperature = 1;
    double log_z = 0;

    double Logprob(float logit) const { return Level(logit, top, temperature) - log_z; }
  };
  Normaliser Normalise();

  const Sequence& sequence_;
  const Logits logits_;
  const Clocks clocks_;
  const Workspace::Loan space_;
  Window& window_;
  const Row* raced_row_;
  double temperature_ = 1;  // As the stages set it.
  Normaliser before_rewrite_;
};

}  // namespace kbt::internal

#endif  // KBT_SAMPLER_INTERNAL_DRAW_STEP_H_
