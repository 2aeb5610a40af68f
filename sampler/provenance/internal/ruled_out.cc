// A token is ruled out if the stages must cut it, or must keep a rival that must outscore it. Where
// neither can be shown, it is not, and the replay cannot tell.

#include "sampler/provenance/internal/ruled_out.h"

#include <algorithm>
#include <cmath>
#include <vector>

#include "sampler/internal/state/sampler_state.h"

namespace kbt::internal {
namespace {

// The edited logits, by id, if every logit moves so far. Each edit is monotonic, so these bound
// them.
std::vector<float> EditedAfter(double shift, const Sampler& sampler, Logits logits, Mask mask) {
  std::vector<float> moved(logits.size());
  for (size_t i = 0; i < moved.size(); ++i) {
    const auto near =
        static_cast<float>(std::clamp<double>(logits[i] + shift, kLowestLogit, kHighestLogit));
    moved[i] = std::isfinite(logits[i])
                   ? std::nextafter(near, shift < 0 ? kLowestLogit : kHighestLogit)
                   : logits[i];
  }
  const auto& ids = logits.ids();
  return sampler.Explain(ids ? Logits::ShortList(*ids, moved) : moved, mask)
      .value_or(Explanation())
      .logits;
}

struct Extremes {
  // Top-k, top-p and min-p keep a token the more readily, the less weight ranks before it and the
  // more after. So the draw's own stages tell the best and the worst case from one row each.
  bool IsKept(const Sampler& sampler, Token token, bool at_best) const {
    const float own = at_best ? high[token] : low[token];
    std::vector<float> row(low.size());
    for (size_t id = 0; id < row.size(); ++id) {
      row[id] = !at_best        ? (high[id] >= own ? high[id] : low[id])
                : low[id] > own ? low[id]
                                : std::min(high[id], std::nextafter(own, kDead));
    }
    row[token] = own;
    const auto kept = sampler.Probabilities(row, {.processed = row, .listing = Listing::kById});
    return kept.ok() ? std::ranges::binary_search(kept->ids, token) : at_best;
  }

  // The mean logit is at least this, at any lower temperature and after any cut of the tail.
  double LeastMean(double temperature) const {
    const float top = std::ranges::max(high);
    double gaps = 0;
    double z = 0;
    for (size_t id = 0; id < low.size(); ++id) {
      if (high[id] == kDead) continue;
      gaps += Weight(Level(high[id], top, temperature)) * Level(top, low[id], 1);
      z += Weight(Level(low[id], top, temperature));
    }
    return top - gaps / z;
  }

  std::vector<float> low;
  std::vector<float> high;
};

}  // namespace

bool IsRuledOut(const Sampler& sampler, Logits logits, Mask mask, Token token, Token drawn,
                double margin) {
  if (margin == 0) return true;
  const Extremes bounds = {EditedAfter(-margin / 2, sampler, logits, mask),
                           EditedAfter(margin / 2, sampler, logits, mask)};
  const auto& low = bounds.low;
  const auto& high = bounds.high;
  if (low.empty() || high.empty()) return false;
  if (static_cast<size_t>(token) >= high.size() || high[token] == kDead) return true;

  const SamplerState& state = StateOf(sampler);
  const Options& o = state.options;
  const Noise noise = state.noise();
  const double hottest = o.target_entropy ? kHottest : o.temperature + o.dynatemp_range;
  const auto outscores = [&](Token rival, double lead) {
    return noise.Score(rival, lead) > noise.Score(token, 0) + 1e-5;
  };
  // Ties with the k-th token would add to what top-p sees, and no one row has them all.
  // mask_floor would act on the edited logits.
  if (state.has_only_prefix_cuts && !o.mask_floor &&
      !(o.top_k > 0 && o.top_k_keeps_ties && o.top_p < 1)) {
    if (!bounds.IsKept(sampler, token, /*at_best=*/true)) return true;
    if (hottest > 0 && outscores(drawn, Level(low[drawn], high[token], hottest)) &&
        bounds.IsKept(sampler, drawn, /*at_best=*/false)) {
      return true;
    }
  }

  // Any stage that keeps the token keeps all that rank before it, but for XTC, which keeps those
  // under its threshold, and typical-p, which keeps those that are nearer the mean. Adaptive-p's
  // logit has a slope in p of under 10 / 0.3. Each bound holds only if the best token is still in.
  const bool has_xtc = noise.Coin() < o.xtc_probability;
  if (has_xtc + (o.typical_p < 1) + o.adaptive_target.has_value() > 1) return false;
  const double warm = std::max(1.0, hottest);  // A stage before the temperature sees T = 1.
  const double mean = o.typical_p < 1 ? bounds.LeastMean(warm) : INFINITY;
  const float top = std::ranges::max(low);
  for (Token rival = 0; rival < std::ssize(low); ++rival) {
    if (low[rival] <= high[token]) continue;
    const double most_p = std::min(1.0, JustOver(Weight(Level(high[rival], top, warm))));
    if ((has_xtc && most_p >= JustUnder(o.xtc_threshold)) ||
        !((double{high[rival]} + high[token]) / 2 < mean))
      continue;
    if (outscores(rival,
                  o.adaptive_target ? -34 * most_p : Level(low[rival], high[token], hottest)))
      return true;
  }
  return false;
}

}  // namespace kbt::internal
