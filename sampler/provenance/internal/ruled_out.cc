// Interval arithmetic over a step. It supposes that the token is drawn, and follows the stages for
// the rivals that must then be kept too. The token is ruled out if a stage must cut it, or if such
// a rival must outscore it. Where a stage has no bound here, less is sure and nothing is wrong.

#include "sampler/provenance/internal/ruled_out.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <span>
#include <utility>
#include <vector>

namespace kbt::internal {
namespace {

constexpr double kSlack = 1 + 1e-6;  // Covers rounding, and the cuts' own tolerance.

struct Interval {
  double low;
  double high;
};

struct Contender {
  Token id;
  Interval logit;
  Interval p = {0, 1};
  bool is_sure = true;  // If not, it may have been cut.
};

// Sums over the logits above a given one.
class Ladder {
 public:
  explicit Ladder(std::vector<std::pair<double, double>> logits_and_terms)
      : rungs_(std::move(logits_and_terms)) {
    std::ranges::sort(rungs_, std::greater());
    for (size_t i = 1; i < rungs_.size(); ++i) rungs_[i].second += rungs_[i - 1].second;
  }

  double Above(double logit) const {
    const auto end = std::ranges::partition_point(rungs_, [&](auto r) { return r.first > logit; });
    return end == rungs_.begin() ? 0 : end[-1].second;
  }

 private:
  std::vector<std::pair<double, double>> rungs_;
};

class Proof {
 public:
  // The token comes first.
  Proof(const SamplerState& state, std::vector<Contender> all)
      : o_(state.options), noise_(state.noise()), all_(std::move(all)) {}

  // False if the stage must cut the token.
  bool Follow(Stage stage) {
    FindProbabilities();
    switch (stage) {
      case Stage::kTemperature:
        if (o_.temperature + o_.dynatemp_range == 0) return KeepFirst(1);
        temperature_ = o_.target_entropy
                           ? Interval{kColdest, kHottest}
                           : Interval{std::max(kColdest, o_.temperature - o_.dynatemp_range),
                                      o_.temperature + o_.dynatemp_range};
        return true;
      case Stage::kTopK:
        return KeepFirst(static_cast<double>(o_.top_k));
      case Stage::kTopP:
        return KeepUnder(o_.top_p, [](const Contender& c) { return c.p; });
      case Stage::kMinP:
        return KeepNearTop(std::log(o_.min_p));
      case Stage::kEpsilonCutoff:
      case Stage::kEtaCutoff: {  // Eta's cutoff is at most its option.
        const double cutoff = stage == Stage::kEtaCutoff ? o_.eta_cutoff : o_.epsilon_cutoff;
        return KeepPrefix([&](const Contender& c) { return c.p.low > cutoff * kSlack; }, Never);
      }
      case Stage::kTopNSigma:
      case Stage::kTopH:
      case Stage::kMirostat:
        return KeepPrefix(Never, Never);
      case Stage::kTypicalP:
        KeepNearerTheMean();
        return true;
      case Stage::kXtc:
        return noise_.Coin() >= o_.xtc_probability || ExcludeTopChoices();
      case Stage::kAdaptiveP:
        return true;
    }
    return true;
  }

  bool HasWinningRival() {
    FindProbabilities();
    const double own = noise_.Score(token().id, 0);
    return std::any_of(all_.begin() + 1, all_.end(), [&](const Contender& rival) {
      return rival.is_sure && noise_.Score(rival.id, LeastLead(rival)) > own + 1e-5;
    });
  }

 private:
  static bool Never(const Contender&) { return false; }
  const Contender& token() const { return all_[0]; }

  // Of a gap between logits, over all the temperatures.
  Interval LevelsOf(double gap) const {
    const auto [low, high] = std::minmax({gap / temperature_.low, gap / temperature_.high});
    return {low, high};
  }

  // Over the token, before the noise. Adaptive-p's logit has a slope in p of under 10 / 0.3.
  double LeastLead(const Contender& rival) const {
    if (!o_.adaptive_target) return LevelsOf(rival.logit.low - token().logit.high).low;
    return -34 * std::max(rival.p.high - token().p.low, token().p.high - rival.p.low);
  }

  // The top is at least the highest sure logit, and at most the highest of all.
  Interval Top() const {
    Interval top = {-INFINITY, -INFINITY};
    for (const Contender& c : all_) {
      if (c.is_sure) top.low = std::max(top.low, c.logit.low);
      top.high = std::max(top.high, c.logit.high);
    }
    return top;
  }

  void FindProbabilities() {
    const double top = Top().high;
    Interval z = {0, 0};
    for (Contender& c : all_) {
      c.p = {Weight(LevelsOf(c.logit.low - top).low), Weight(LevelsOf(c.logit.high - top).high)};
      z = {z.low + (c.is_sure ? c.p.low : 0), z.high + c.p.high};
    }
    // Weights this far down may have been rounded to 0.
    for (Contender& c : all_)
      c.p = {c.p.low / z.high, z.low > 1e-200 ? std::min(1.0, c.p.high / z.low) : 1};
  }

  // A cut that keeps the first ranks keeps all that rank before the token. Tokens that min_keep or
  // a tie could spare are not dropped.
  template <class Keeps, class Drops>
  bool KeepPrefix(Keeps keeps, Drops drops) {
    const bool may_spare = o_.min_keep > 1;
    const double own = token().logit.high;
    if (!may_spare && drops(token())) return false;
    for (Contender& c : std::span(all_).subspan(1))
      c.is_sure = c.is_sure && (c.logit.low > own || keeps(c));
    if (!may_spare) std::erase_if(all_, drops);
    return true;
  }

  // Keeps a token if the terms of those before it add up to less than the limit.
  template <class Term>
  bool KeepUnder(double limit, Term term) {
    std::vector<std::pair<double, double>> sure;
    std::vector<std::pair<double, double>> possible;
    for (const Contender& c : all_) {
      if (c.is_sure) sure.emplace_back(c.logit.low, term(c).low);
      possible.emplace_back(c.logit.high, term(c).high);
    }
    const Ladder least(std::move(sure));
    const Ladder most(std::move(possible));
    return KeepPrefix(
        [&](const Contender& c) {
          return (most.Above(c.logit.low) - term(c).high) * kSlack < limit;
        },
        [&](const Contender& c) { return least.Above(c.logit.high) > limit * kSlack; });
  }

  bool KeepFirst(double count) {
    return KeepUnder(count - 0.5, [](const Contender&) { return Interval{1, 1}; });
  }

  bool KeepNearTop(double level) {
    const Interval top = Top();
    return KeepPrefix(
        [&](const Contender& c) { return LevelsOf(c.logit.low - top.high).low > level + 1e-6; },
        [&](const Contender& c) { return LevelsOf(c.logit.high - top.low).high < level - 1e-6; });
  }

  // A bound on sign × the mean logit. That mean is at most m if the sum of p (logit - m) is at most
  // 0 for the worst p, and that sum falls as m rises.
  double MostMean(double sign) const {
    const auto most = [&](const Contender& c) {
      return sign * (sign > 0 ? c.logit.high : c.logit.low);
    };
    Interval mean = {INFINITY, -INFINITY};
    for (const Contender& c : all_)
      mean = {std::min(mean.low, most(c)), std::max(mean.high, most(c))};
    for (int round = 0; round < 24; ++round) {
      const double middle = (mean.low + mean.high) / 2;
      double sum = 0;
      for (const Contender& c : all_)
        sum += (most(c) - middle) * (most(c) > middle ? c.p.high : c.is_sure ? c.p.low : 0);
      (sum < 0 ? mean.high : mean.low) = middle;
    }
    return mean.high;
  }

  // Typical-p keeps whatever is nearer the mean than the token. For two logits that is so if the
  // mean lies on the rival's side of their midpoint.
  void KeepNearerTheMean() {
    const Interval mean = {-MostMean(-1), MostMean(1)};
    const Interval own = token().logit;
    for (Contender& c : std::span(all_).subspan(1)) {
      c.is_sure =
          c.is_sure && ((c.logit.low > own.high && (c.logit.high + own.high) / 2 < mean.low) ||
                        (c.logit.high < own.low && (c.logit.low + own.low) / 2 > mean.high));
    }
  }

  // XTC keeps the last ranks, and drops a token if a later one reaches the threshold.
  bool ExcludeTopChoices() {
    const double own = token().logit.low;
    for (Contender& c : std::span(all_).subspan(1)) {
      const bool is_later = c.logit.high < own;
      if (o_.min_keep <= 1 && c.is_sure && is_later && c.p.low > o_.xtc_threshold * kSlack)
        return false;
      c.is_sure = c.is_sure && (is_later || c.p.high * kSlack < o_.xtc_threshold);
    }
    return true;
  }

  const Options& o_;
  const Noise noise_;
  std::vector<Contender> all_;
  Interval temperature_ = {1, 1};
};

}  // namespace

// Every edit is monotonic, so the edits of the extremes bound the edited logit.
bool IsRuledOut(const SamplerState& state, Logits logits, Mask mask, Token token, double margin) {
  if (margin == 0) return true;
  std::vector<float> values[2];
  Row rows[2];
  RepeatFinder finder;
  for (const int side : {0, 1}) {
    const float outward = side == 0 ? kLowestLogit : kHighestLogit;
    for (size_t i = 0; i < logits.size(); ++i) {
      const double moved =
          std::clamp<double>(logits[i] + (side - 0.5) * margin, kLowestLogit, kHighestLogit);
      values[side].push_back(std::isfinite(logits[i])
                                 ? std::nextafter(static_cast<float>(moved), outward)
                                 : logits[i]);
    }
    const auto& ids = logits.ids();
    const Logits moved = ids ? Logits::ShortList(*ids, values[side]) : values[side];
    if (!state.Edit(moved, mask, finder, rows[side]).ok()) return false;
  }
  const auto contender = [&](Token id) { return Contender{id, {rows[0].At(id), rows[1].At(id)}}; };
  std::vector<Contender> all = {contender(token)};
  if (all[0].logit.high == kDead) return true;
  for (Token id = 0; id < static_cast<Token>(rows[1].end()); ++id) {
    if (id != token && rows[1].At(id) != kDead) all.push_back(contender(id));
  }
  Proof proof(state, std::move(all));
  const auto keeps_it = [&](Stage stage) { return proof.Follow(stage); };
  return !std::ranges::all_of(state.stages, keeps_it) || proof.HasWinningRival();
}

}  // namespace kbt::internal
