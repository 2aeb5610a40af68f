// Typical-p: the one cut that keeps the ranks around a mean, and not the first ones.

#include <algorithm>
#include <cmath>

#include "sampler/internal/draw/candidates.h"

namespace kbt::internal {

// It tries estimated moments first, and with them a guess that the cut falls among few tokens.
void Candidates::KeepNearestMean(double mass, size_t at_least) {
  MakeDeferredCuts();
  if (IsOneToken()) return;
  std::optional<Range> kept;
  const bool guesses = at_least <= 1 && !compact_.ids;
  const Moments moments = guesses ? Estimate(Sums::kMean) : Weigh();
  for (const size_t tail_count : kGuessesOfTail) {
    if (!guesses || moments.log_z > kFlatLogZ) break;
    kept = NearestMean(moments, mass, at_least, tail_count);
    if (kept) break;
    compact_ = whole_row_;
  }
  if (!kept) kept = NearestMean(moments.error > 0 ? Weigh() : moments, mass, at_least, SIZE_MAX);
  if (!kept) return;
  KeepThrough(kept->last);
  DropBefore(kept->first);
}

// Packs tokens as if the row's tail had only `tail_count`. Unless that is SIZE_MAX, it answers only
// if the true moments and the whole row must give the same answer.
std::optional<Range> Candidates::NearestMean(const Moments& moments, double mass, size_t at_least,
                                             size_t tail_count) {
  const bool is_a_guess = tail_count != SIZE_MAX;
  const double mean = moments.mean * temperature_;
  // The tokens through `enough` hold the mass and the count that are asked for, so the radius is no
  // more than the farthest of them from the mean: the top, or `enough` itself. Gathering down to
  // twice the mean gap, or to `enough`, thus gets every token within the radius. The last factor
  // makes room for ties with the farthest. A guess gathers less, and checks that it was enough.
  const Entry tail = FloorOfTail(top().logit, temperature_, moments.log_z, 1 - mass,
                                 std::min(tail_count, compact_.size));
  const Entry enough = Later(tail, Nth(at_least));
  const double floor_gap =
      std::min(is_a_guess ? 0 : 2 * mean, Level(enough.logit, top().logit, 1)) * 1.001;
  const double packed = PackAndWeigh(range_.Through(FloorAtGap(floor_gap)), temperature_);
  const double z = std::exp(moments.log_z);
  const double target = JustUnder(mass) * z;
  if (is_a_guess && packed < target) return std::nullopt;

  const auto distance = [&](size_t i) {
    return std::abs(Level(packed_.logits[i], top().logit, 1) - mean);
  };
  const auto select = [&](double weight) {
    for (size_t i = 0; i < packed_.size; ++i) keys_[i] = -distance(i);
    return kernels_->select_by_weight(keys_.data(), weights_.data(), packed_.size, weight);
  };
  const Selection edge = select(target);
  double radius = -edge.key;
  if (at_least > 1) {
    std::fill_n(weights_.data(), packed_.size, 1.0);
    radius = std::max(radius, -select(static_cast<double>(at_least)).key);
  }

  // An error in the mean moves two distances apart by twice as much.
  const double doubt = 2 * moments.mean_error() * temperature_ + 2 * kTolerance * radius;
  float highest = kDead;
  float lowest = top().logit;
  Range on_edge = {kLastRank, top()};
  double through_edge = edge.weight_before;
  for (size_t i = 0; i < packed_.size; ++i) {
    const Entry token = packed_[i];
    // Adding, where a branch would be mispredicted half the time.
    constexpr float kAway[] = {INFINITY, 0};
    const float away = kAway[distance(i) <= JustOver(radius)];
    highest = std::max(highest, token.logit - away);
    lowest = std::min(lowest, token.logit + away);
    if (!is_a_guess || std::abs(distance(i) - radius) > doubt) continue;
    on_edge = {Earlier(on_edge.first, token), Later(on_edge.last, token)};
    through_edge += Weight(Level(token.logit, top().logit, temperature_));
  }
  // One logit lies on the edge, no token that was left out is nearer, and the target falls within
  // that logit's weight for every Z in doubt.
  const bool is_sure = on_edge.first.logit == on_edge.last.logit &&
                       radius + doubt < mean - floor_gap &&
                       edge.weight_before < target * (1 - moments.error) &&
                       through_edge > target * (1 + moments.error);
  if (is_a_guess && !is_sure) return std::nullopt;
  return Range{packed_.NthTie(highest, 1), AfterAll(lowest)};
}

}  // namespace kbt::internal
