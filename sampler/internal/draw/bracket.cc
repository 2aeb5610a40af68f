// A token that wins at two temperatures wins between them. Scores are linear in 1 / T, so a rival
// that is kept at both loses throughout. The cuts keep a prefix that grows with T, so any other
// rival ranks after the winner, loses at the higher temperature, and falls behind as T falls.

#include "sampler/internal/draw/bracket.h"

#include <algorithm>
#include <cmath>

#include "sampler/internal/rules/solve.h"

namespace kbt::internal {

std::optional<Token> DrawWithinBracket(const Row& row, std::span<const Stage> stages,
                                       const StageInputs& inputs, Candidates& candidates) {
  const Options& o = inputs.options;
  std::optional<Token> winners[2];  // Under the true temperature, and over it.
  const auto agree_after = [&](bool is_over, double temperature) {
    candidates.SetTemperature(temperature);
    for (const Stage stage : stages.subspan(1)) Narrow(stage, inputs, candidates);
    winners[is_over] = candidates.GumbelArgmax(inputs.noise).id;
    candidates.Open(row);
    return winners[0] == winners[1];
  };
  if (o.target_entropy) {
    constexpr int kMostTries = 10;
    int tries = 0;
    SolveForTemperature([&](double temperature) {
      const Moments m = candidates.EstimateAt(Sums::kVariance, temperature);
      const double miss = m.entropy() - *o.target_entropy;
      const bool stops = m.error == 0 || std::abs(miss) <= m.entropy_error() ||
                         agree_after(miss > 0, temperature) || ++tries == kMostTries;
      // Too low a slope makes each step overshoot a little, so that both ends close in.
      return Residual{stops ? 0 : miss, 0.9 * m.variance};
    });
  } else if (const Moments m = candidates.Estimate(Sums::kMean); m.error > 0) {
    const size_t count = candidates.Count();
    // If the top wins at one temperature, it does at every lower one.
    agree_after(true, DynamicTemperature(o, m.entropy() + m.entropy_error(), count));
    if (winners[1] == candidates.top().id) return winners[1];
    agree_after(false,
                DynamicTemperature(o, std::max(0.0, m.entropy() - m.entropy_error()), count));
  }
  return winners[0] == winners[1] ? winners[0] : std::nullopt;
}

}  // namespace kbt::internal
