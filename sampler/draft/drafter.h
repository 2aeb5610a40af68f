// Drafts for speculative decoding: which tokens to propose, and how many.
//
//   while (drafter.Plan(costs)->draft_on) drafter.Propose(sampler, row after drafter.draft());
//   draft = drafter.draft().first(drafter.Plan(costs)->send);
//   drafter.Learn(*sampler.Verify(the target's rows for the draft, draft));
//
// A Drafter changes no token, since Verify gives the text of Sample for any draft.

#ifndef KBT_SAMPLER_DRAFT_DRAFTER_H_
#define KBT_SAMPLER_DRAFT_DRAFTER_H_

#include <cstddef>
#include <memory>
#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "sampler/sampler.h"

namespace kbt {

// Give all costs in one unit, such as seconds. Measure each length, since cost seldom grows
// smoothly.
struct DraftCosts {
  double step = 0;             // Of the draft model.
  std::vector<double> passes;  // Of the target, for a draft of 0, 1, 2... tokens. None is longer.
};

struct Proposal {
  Token token = 0;
  double chance = 0;  // That the target draws it, if it draws those proposed before it.
};

struct DraftPlan {
  bool draft_on = false;  // Whether another step of the draft model is expected to pay.
  size_t send = 0;        // How many of the tokens proposed so far are worth verifying.
};

// One sequence's draft, and what has been learnt about its draft model. It is a value, so a copy
// can start another sequence. The same calls give the same plans.
class Drafter {
 public:
  Drafter();
  Drafter(const Drafter& other);
  Drafter& operator=(const Drafter& other);
  ~Drafter();

  // Adds to the draft the token that `target` would draw from the draft model's row, with its own
  // noise, options and history. The row may be a short list. `target` is left as it was, and must
  // stay so until Learn.
  absl::StatusOr<Proposal> Propose(Sampler& target, Logits row, Mask mask = std::nullopt);

  std::span<const Token> draft() const;

  // Plans for the highest throughput. Where drafts do not pay but could, it still asks for one
  // token now and then, to notice if acceptance improves.
  absl::StatusOr<DraftPlan> Plan(const DraftCosts& costs) const;

  // Ends the draft, even an empty one. `emitted` is what the target has drawn since it began.
  void Learn(std::span<const Token> emitted);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace kbt

#endif  // KBT_SAMPLER_DRAFT_DRAFTER_H_
