#include "sampler/draft/drafter.h"

#include <algorithm>
#include <cmath>

#include "absl/cleanup/cleanup.h"
#include "sampler/draft/internal/acceptance.h"
#include "sampler/internal/base/status.h"
#include "sampler/internal/draw/workspace.h"
#include "sampler/internal/state/sampler_state.h"

namespace kbt {
namespace {

using internal::Acceptance;
using internal::Refuse;

constexpr size_t kIdleRoundsBeforeATry = 12;

// Measures how far the proposal's Gumbel score leads those of its rivals. A draft model's error is
// in logits, so the lead is measured in logits too, by multiplying the noise by T. The rivals are
// the best few tokens before any truncation, since the target may keep tokens that the draft drops.
absl::StatusOr<Acceptance::Features> FeaturesOf(Token token, const internal::SamplerState& state,
                                                Logits row, Mask mask) {
  constexpr size_t kRivals = 8;
  const internal::Scratch<internal::Workspace> space;
  KBT_RETURN_IF_ERROR(state.Edit(row, mask, space->repeats, space->row));
  space->candidates.Open(space->row);
  const internal::Noise noise = state.noise();
  const auto score = [&](Token id, double gap) {
    return gap + state.options.temperature * noise.Score(id, 0);
  };
  const double own = space->row.At(token);
  double rivals = 0;
  double weights = 1;
  for (const auto [logit, id] : space->candidates.Head(kRivals)) {
    if (id == token) continue;
    rivals += std::exp(score(id, logit - own) - score(token, 0));
    weights += std::exp(logit - own);
  }
  return Acceptance::Features{1, std::clamp(-std::log(rivals), -3.0, 8.0),
                              std::max(-std::log(weights), -6.0)};
}

// The throughput, in tokens for a unit of cost, of the best fixed draft length.
double BestRate(const DraftCosts& costs, double chance) {
  double best = 0;
  double tokens = 0;
  for (double reach = 1, steps = 0; const double pass : costs.passes) {
    tokens += std::exchange(reach, reach * chance);
    best = std::max(best, tokens / (pass + costs.step * steps++));
  }
  return best;
}

struct Choice {
  DraftPlan plan;
  double worth = 0;
};

// Maximises the expected tokens, minus the usual throughput (`rate`) times the cost. `chances` are
// those of the tokens already drafted, whose cost is sunk. Each further token has the `usual`
// chance.
Choice Choose(const DraftCosts& costs, double rate, std::span<const double> chances, double usual) {
  Choice best = {{}, -rate * costs.passes[0]};
  double reach = 1;
  double gain = 0;
  for (size_t n = 1; n < costs.passes.size(); ++n) {
    const bool is_drafted = n <= chances.size();
    reach *= is_drafted ? chances[n - 1] : usual;
    gain += reach - (is_drafted ? 0 : rate * costs.step);
    if (const double worth = gain - rate * costs.passes[n]; worth > best.worth)
      best = {{!is_drafted, is_drafted ? n : best.plan.send}, worth};
  }
  return best;
}

}  // namespace

struct Drafter::State {
  struct Notes {
    Checkpoint peeked;
    Acceptance::Features features;
  };

  Acceptance acceptance;
  size_t idle_rounds = kIdleRoundsBeforeATry;  // With no verdict yet, a try is due.
  uint64_t digest = 0;                         // Of the history that the draft follows.
  std::vector<Token> draft;
  std::vector<Notes> notes;
};

Drafter::Drafter() : state_(std::make_unique<State>()) {}
Drafter::Drafter(const Drafter& other) : state_(std::make_unique<State>(*other.state_)) {}
Drafter& Drafter::operator=(const Drafter& other) {
  if (this != &other) *state_ = *other.state_;
  return *this;
}
Drafter::~Drafter() = default;

std::span<const Token> Drafter::draft() const { return state_->draft; }

absl::StatusOr<Proposal> Drafter::Propose(Sampler& target, Logits row, Mask mask) {
  State& s = *state_;
  internal::SamplerState& state = internal::StateOf(target);
  if (!s.draft.empty() && s.digest != state.history.digest())
    return Refuse("the sampler's history has changed since this draft began; call Learn first");
  s.digest = state.history.digest();

  const absl::Cleanup restore = [&, start = target.checkpoint()] {
    state.is_drafting = false;
    target.Restore(start).IgnoreError();
  };
  state.is_drafting = true;
  for (size_t i = 0; i < s.draft.size(); ++i) {
    KBT_RETURN_IF_ERROR(target.Restore(s.notes[i].peeked));
    KBT_RETURN_IF_ERROR(target.Push(s.draft[i]));
  }
  KBT_ASSIGN_OR_RETURN(const Token token, target.Peek(row, mask));
  KBT_ASSIGN_OR_RETURN(const Acceptance::Features features, FeaturesOf(token, state, row, mask));
  s.notes.resize(s.draft.size() + 1);
  s.notes.back() = {target.checkpoint(), features};
  s.draft.push_back(token);
  return Proposal{token, s.acceptance.ChanceOf(features)};
}

absl::StatusOr<DraftPlan> Drafter::Plan(const DraftCosts& costs) const {
  const auto is_cost = [](double cost) { return cost > 0 && std::isfinite(cost); };
  if (costs.passes.empty() || !std::ranges::all_of(costs.passes, is_cost))
    return Refuse("passes needs a positive, finite cost for each length of draft, from 0");
  if (costs.step != 0 && !is_cost(costs.step))
    return Refuse("step must be finite and at least 0; got ", costs.step);

  const State& s = *state_;
  const double usual = s.acceptance.usual();
  const double rate = BestRate(costs, usual);
  std::vector<double> chances(s.draft.size());
  for (size_t i = 0; i < chances.size(); ++i)
    chances[i] = s.acceptance.ChanceOf(s.notes[i].features);
  auto [plan, worth] = Choose(costs, rate, chances, usual);

  // One more draft step also reveals its token's chance, and we then send only a likely token. So
  // the step can pay even where a token of the usual chance would not.
  if (!plan.draft_on && chances.size() + 1 < costs.passes.size()) {
    chances.push_back(std::lerp(usual, 1.0, Acceptance::kForesight));
    const double if_sure = Choose(costs, rate, chances, usual).worth;
    chances.back() = std::lerp(usual, 0.0, Acceptance::kForesight);
    const double if_unsure = Choose(costs, rate, chances, usual).worth;
    plan.draft_on =
        usual * (if_sure - worth) + (1 - usual) * (if_unsure - worth) > rate * costs.step;
  }
  // After many idle rounds, draft one token to see whether acceptance has improved. It need not be
  // sent, since the target's next token shows whether it was right.
  plan.draft_on |= s.draft.empty() && s.idle_rounds >= kIdleRoundsBeforeATry &&
                   BestRate(costs, 1) > BestRate(costs, 0);
  return plan;
}

void Drafter::Learn(std::span<const Token> emitted) {
  State& s = *state_;
  for (size_t i = 0; i < std::min(s.draft.size(), emitted.size()); ++i) {
    s.acceptance.Learn(s.notes[i].features, s.draft[i] == emitted[i]);
    if (s.draft[i] != emitted[i]) break;
  }
  s.idle_rounds = s.draft.empty() ? s.idle_rounds + 1 : 0;
  s.draft.clear();
}

}  // namespace kbt
