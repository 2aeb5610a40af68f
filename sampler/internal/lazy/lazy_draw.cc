#include "sampler/internal/lazy/lazy_draw.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "sampler/internal/base/scratch.h"
#include "sampler/internal/rules/prefix_cuts.h"

namespace kbt::internal {
namespace {

// A *depth* is how far under a token's level the row has been opened, in nats.
constexpr double kShallowDepth = 2;
constexpr double kNegligibleDepth = 30;  // A token that far down has 1e-13 of the weight.

// Small steps come first, since most draws are decided near the token. The last opens all.
double NextDepth(double depth) { return depth > kNegligibleDepth ? INFINITY : depth * 1.25 + 1; }

class LazyDraw {
 public:
  LazyDraw(BoundedRow& row, const PrefixCuts& cuts) : row_(row), cuts_(cuts) {}

  std::optional<Token> Run(const Noise& noise) {
    if (!OpenFirst()) return std::nullopt;
    if (cuts_.temperature == 0) return top_.id;
    for (Entry last = kLastRank;;) {
      last = Earlier(last, Ends().without_top_p);
      const Entry winner = row_.GumbelArgmax(top_, last, cuts_.temperature, noise);
      if (IsKept(winner)) return winner.id;
      last = JustBefore(winner);
    }
  }

  // Opens every token that the cuts keep, and enough others that top-p, if it saw only the opened
  // ones, would keep the same. It searches for the first rank that is dropped.
  void OpenAllKept() {
    if (!OpenFirst() || cuts_.temperature == 0) return;
    if (!cuts_.has_top_p()) return row_.OpenDownTo(cuts_.MinPFloor(top_).logit, cuts_.top_k);
    size_t kept = 1;
    for (size_t dropped = SIZE_MAX; kept + 1 < dropped;) {
      const size_t rank = std::min(2 * kept, std::midpoint(kept, dropped));
      row_.OpenDownTo(kLowestLogit, rank);
      (rank <= row_.opened().size() && IsKept(row_.NthOpened(rank)) ? kept : dropped) = rank;
    }
  }

 private:
  bool OpenFirst() {
    row_.OpenDownTo(kLowestLogit, cuts_.min_keep);
    top_ = row_.NthOpened(1);
    spared_ = row_.NthOpened(cuts_.min_keep);
    return !row_.opened().empty();
  }

  // The k-th opened token ranks no earlier than the true k-th, so a token after these ends is cut.
  PrefixCuts::Ends Ends() { return cuts_.EndsOf(top_, row_.NthOpened(cuts_.top_k), spared_); }

  bool IsKept(Entry token) {
    if (token.id == top_.id || (cuts_.top_k == 0 && !cuts_.has_top_p())) return true;
    row_.OpenDownTo(token.logit, cuts_.top_k);
    if (RanksBefore(Ends().without_top_p, token)) return false;
    return !cuts_.has_top_p() || !RanksBefore(spared_, token) || IsInNucleus(token);
  }

  double WeightThrough(Entry last) const {
    double sum = 0;
    for (const Entry token : row_.opened()) {
      if (!RanksBefore(last, token))
        sum += Weight(Level(token.logit, top_.logit, cuts_.top_p_temperature));
    }
    return sum;
  }

  // The weight before the token is known, so only Z, the weight of all that top-p sees, is in
  // doubt. Tokens are opened ever further under the token until bounds on Z decide.
  bool IsInNucleus(Entry token) {
    const double temperature = cuts_.top_p_temperature;
    const double before = WeightThrough(JustBefore(token));
    const auto is_inside = [&](double z) { return before < NucleusWeight(cuts_.top_p, z); };
    const size_t k = cuts_.top_p_follows_top_k ? cuts_.top_k : 0;
    for (double depth = 0;; depth = NextDepth(depth)) {
      const float floor = FloorAtGap(token.logit, -depth * temperature).logit;
      row_.OpenDownTo(std::max(floor, Ends().before_top_p.logit), k);
      const Entry last = Ends().before_top_p;
      if (floor <= last.logit) return is_inside(WeightThrough(last));

      // The i-th opened token weighs no more than the true i-th. That says nothing of ties with
      // the k-th, so they are left out.
      const double least = WeightThrough(Earlier(last, row_.NthOpened(k)));
      if (is_inside(least)) return true;

      // Fewer than k tokens reach the floor, and the others of the k weigh less than it does.
      if (k > 0 && !cuts_.keep_ties &&
          !is_inside(WeightThrough(AfterAll(floor)) +
                     static_cast<double>(k) * Weight(Level(floor, top_.logit, temperature)))) {
        return false;
      }
      // This bound costs a pass over the row, so the cheap ways to accept come first.
      if (depth > kShallowDepth &&
          !is_inside(WeightThrough(last) +
                     row_.MostUnopenedWeight(top_, last.logit, temperature))) {
        return false;
      }
    }
  }

  BoundedRow& row_;
  const PrefixCuts cuts_;
  Entry top_ = {};
  Entry spared_ = {};  // The token at rank min_keep.
};

// Some allowed tokens, among which are all that the leading cuts keep. It adds none if there are no
// such cuts, and where DrawLazily gives nothing.
void AddAllowedLeaders(const SamplerState& state, Logits logits, const Draw& draw,
                       std::vector<Token>& ids) {
  if (draw.processed || (draw.logprobs && draw.request.scale == Scale::kTempered)) return;
  const std::optional<PrefixCuts> cuts =
      LeadingCuts(state.options, state.stages, draw.stage != nullptr);
  const Scratch<BoundedRow> row;
  if (!cuts || !row->Load(state, logits, draw.mask, {.allows = &draw.allows})) return;
  LazyDraw(*row, *cuts).OpenAllKept();
  if (row->is_in_doubt()) return;
  for (const Entry token : row->opened()) ids.push_back(token.id);
}

void AddAllAllowed(Logits logits, size_t vocab_size, const Draw& draw, std::vector<Token>& ids) {
  const auto listed = logits.ids();
  for (size_t i = 0; i < (listed ? listed->size() : logits.size()); ++i) {
    const Token id = listed ? (*listed)[i] : static_cast<Token>(i);
    if (static_cast<size_t>(id) < vocab_size && Allows(draw.mask, id)) ids.push_back(id);
  }
  const Scratch<std::vector<uint8_t>, Draw> allowed;
  allowed->assign(ids.size(), 0);
  if (!ids.empty()) draw.allows(ids, *allowed);
  for (size_t i = 0; i < ids.size(); ++i)
    ids[i] = (*allowed)[i] != 0 ? ids[i] : -1;  // PackMask skips it.
}

}  // namespace

std::optional<Token> DrawLazily(const SamplerState& state, Logits bounds, Mask mask,
                                LogitSource source) {
  const Scratch<BoundedRow> row;
  if (!row->Load(state, bounds, mask, source)) return std::nullopt;
  const std::optional<Token> token =
      LazyDraw(*row, {state.options, state.stages}).Run(state.noise());
  if (!token || row->is_in_doubt()) return std::nullopt;
  // Only the whole row can tell whether so low a winner is a finite mask.
  return row->OpenedAt(*token) > HighestLoneMask(MaskTemperature(state.options)) ? token
                                                                                 : std::nullopt;
}

void FindAllowed(const SamplerState& state, Logits logits, const Draw& draw,
                 std::vector<Token>& ids) {
  ids.clear();
  AddAllowedLeaders(state, logits, draw, ids);
  if (ids.empty()) AddAllAllowed(logits, IdLimit(state.options), draw, ids);
}

}  // namespace kbt::internal
