#include "sampler/internal/draw/window.h"

#include <algorithm>
#include <cmath>
#include <utility>

namespace kbt::internal {

// From 1, in id order; the last if there are fewer.
Entry Window::List::NthTie(float logit, double nth) const {
  Token id = 0;
  size_t left = static_cast<size_t>(std::clamp(nth, 1.0, static_cast<double>(size)));
  for (size_t i = 0; i < size && left > 0; ++i) {
    if (logits[i] != logit) continue;
    id = ids[i];
    --left;
  }
  return {logit, id};
}

void Window::Open(const Row& row) {
  kernels_ = &ActiveKernels();
  view_ = row_ = row.view();
  range_ = {row.best()};
  temperature_ = 1;
  frozen_ = false;
  rank_cut_.reset();
  nucleus_.reset();
  // All at once, so that a path taken for the first time in a long run does not allocate.
  for (List* list : {&gathered_, &packed_}) {
    list->logits.Fit(row_.size);
    list->ids.Fit(row_.size);
  }
  packed_tops_.Fit(row_.blocks());
  sampled_tops_.Fit(row_.blocks());
  work_.Fit(row_.size);
  keys_.Fit(row_.size);
  weights_.Fit(row_.size);
  head_.Fit(row_.size);
}

bool Window::Contains(Entry token) {
  Settle();
  return range_.Contains(token);
}

size_t Window::CountThrough(Entry last) {
  Settle();
  return kernels_->count(view_, Earlier(last, range_.last), SIZE_MAX);
}

double Window::Deviation() {
  Settle();
  double center = top().logit;
  for (int pass = 0;; ++pass) {
    const PowerSums sums = kernels_->spread(view_, range_, center);
    const double mean = sums.first / sums.zeroth;
    const double variance = sums.second / sums.zeroth - mean * mean;
    // A center far from the mean costs digits, and then earns a second pass.
    if (pass == 1 || mean * mean <= 1000 * variance) return std::sqrt(std::max(0.0, variance));
    center += mean;
  }
}

double Window::LogZAt(double temperature) {
  Settle();
  return IsOneToken() ? 0 : std::log1p(kernels_->weigh(view_, range_, temperature).zeroth);
}

Moments Window::WeighAt(double temperature) {
  Settle();
  if (IsOneToken()) return {};
  const PowerSums others = kernels_->weigh_with_moments(view_, range_, temperature);
  const double z = 1 + others.zeroth;
  const double mean = others.first / z;
  return {std::log1p(others.zeroth), mean, std::max(0.0, others.second / z - mean * mean)};
}

void Window::Gather(Entry last, size_t enough) {
  gathered_.size = kernels_->gather(view_, {top(), Earlier(last, range_.last)}, enough,
                                    gathered_.logits.data(), gathered_.ids.data());
}

// A logit that `count` tokens reach, or that they probably do.
float Window::GuessFloor(size_t count) {
  const auto nth = [&](const float* logits, size_t size, size_t rank) {
    return static_cast<float>(kernels_->select_by_rank(logits, size, rank, work_.data()).key);
  };
  if (count <= view_.blocks()) return nth(view_.tops, view_.blocks(), count);

  // A sample of the blocks, which leaves out the first, where the best tokens crowd.
  constexpr size_t kEvery = 16;
  if (view_.blocks() < 4 * kEvery || count > view_.size / 2) return kLastRank.logit;
  RowView sample = view_;
  sample.tops = sampled_tops_.data();
  for (size_t i = 0; i < RoundUp(view_.blocks(), 64); ++i) {
    sample.tops[i] = i % kEvery == kEvery / 2 ? view_.tops[i] : kDead;
  }
  const size_t size =
      kernels_->gather(sample, range_, SIZE_MAX, gathered_.logits.data(), gathered_.ids.data());
  const size_t rank = 3 * count / (2 * kEvery) + 16;
  return rank < size ? nth(gathered_.logits.data(), size, rank) : kLastRank.logit;
}

// Gathers the first `count` ranks, among others, and returns the last of them.
Entry Window::GatherFirst(size_t count, bool all_ties) {
  const size_t enough = all_ties ? SIZE_MAX : count;
  const Entry floor = AfterAll(GuessFloor(count));
  Gather(floor, enough);
  if (gathered_.size < count && RanksBefore(floor, range_.last)) Gather(kLastRank, enough);
  count = std::min(count, gathered_.size);
  const auto [logit, before] =
      kernels_->select_by_rank(gathered_.logits.data(), gathered_.size, count, work_.data());
  if (all_ties) return AfterAll(static_cast<float>(logit));
  return gathered_.NthTie(static_cast<float>(logit), static_cast<double>(count) - before);
}

Entry Window::Nth(size_t rank) {
  if (rank <= 1) return top();
  Settle();
  return GatherFirst(rank, false);
}

Entry Window::LastThrough(Entry floor) {
  Settle();
  Gather(floor);
  Entry last = top();
  for (size_t i = 0; i < gathered_.size; ++i) last = Later(last, gathered_[i]);
  return last;
}

std::span<const Entry> Window::Head(size_t count) {
  if (count == 0) return {};
  Settle();
  const Entry last = GatherFirst(count, false);
  Entry* end = head_.data();
  for (size_t i = 0; i < gathered_.size; ++i) {
    *end = gathered_[i];
    end += RanksBefore(last, gathered_[i]) ? 0 : 1;
  }
  std::sort(head_.data(), end, [](Entry a, Entry b) { return RanksBefore(a, b); });
  return {head_.data(), end};
}

std::pair<std::span<const Token>, std::span<const double>> Window::All() {
  Settle();
  const double scale = 1 / PackAndWeigh(kLastRank, temperature_);
  const std::span probabilities(weights_.data(), packed_.size);
  for (double& p : probabilities) p *= scale;
  return {{packed_.ids.data(), packed_.size}, probabilities};
}

// Goes on with what was just gathered. The caller must cut the window to lie within that.
void Window::Pack() {
  std::swap(gathered_, packed_);
  const size_t size = RoundUp(packed_.size, kBlock);
  std::fill(packed_.logits.data() + packed_.size, packed_.logits.data() + size, kDead);
  view_ = {.data = packed_.logits.data(),
           .size = size,
           .ids = packed_.ids.data(),
           .tops = packed_tops_.data()};
  kernels_->scan(view_);
}

// Returns the sum of the weights.
double Window::PackAndWeigh(Entry last, double temperature) {
  Gather(last);
  Pack();
  return kernels_->exponentiate(view_, top().logit, temperature, weights_.data());
}

// All the tokens below this place hold less than `tail_mass`, even if the row is full of them.
Entry Window::FloorOfTail(double tail_mass, double log_z, double temperature) const {
  return FloorAtGap(temperature * (log_z + std::log(tail_mass / static_cast<double>(view_.size))));
}

void Window::SetTemperature(double temperature) {
  frozen_ = temperature == 0;
  if (frozen_) return KeepThrough(top());
  temperature_ = temperature;
}

void Window::KeepThrough(Entry last) {
  range_.last = Later(top(), Earlier(last, range_.last));
  if (!IsOneToken()) return;
  rank_cut_.reset();
  nucleus_.reset();
}

void Window::KeepFirst(size_t count, bool keep_ties) {
  if (IsOneToken() || count >= view_.size) return;
  if (count == 1) return KeepThrough(keep_ties ? AfterAll(top().logit) : top());
  Settle();
  rank_cut_ = {count, keep_ties};
}

void Window::KeepMass(double mass, Entry at_least_through) {
  if (nucleus_) Settle();
  if (mass == 0 || IsOneToken()) return KeepThrough(at_least_through);
  nucleus_ = {.window = range_,
              .temperature = temperature_,
              .mass = mass,
              .sure_through = at_least_through};
}

void Window::Settle() {
  SettleRankCut();
  SettleNucleus();
}

void Window::SettleRankCut() {
  if (!rank_cut_) return;
  const RankCut cut = *rank_cut_;
  rank_cut_.reset();
  // A waiting nucleus needs all that it saw, even what later cuts have removed.
  const Entry later_cuts = std::exchange(range_, nucleus_ ? nucleus_->window : range_).last;
  KeepThrough(GatherFirst(cut.count, cut.keep_ties));
  Pack();
  if (nucleus_) nucleus_->window = range_;
  KeepThrough(later_cuts);
}

void Window::SettleNucleus() {
  if (!nucleus_) return;
  const Nucleus nucleus = *nucleus_;
  nucleus_.reset();
  const Entry later_cuts = std::exchange(range_, nucleus.window).last;
  const double log_z = LogZAt(nucleus.temperature);
  const Entry floor = FloorOfTail(1 - nucleus.mass, log_z, nucleus.temperature);
  PackAndWeigh(Later(floor, nucleus.sure_through), nucleus.temperature);
  std::copy_n(packed_.logits.data(), packed_.size, keys_.data());

  const double target = JustUnder(nucleus.mass) * std::exp(log_z);
  const auto [key, before] =
      kernels_->select_by_weight(keys_.data(), weights_.data(), packed_.size, target);
  const auto logit = static_cast<float>(key);
  const double ties =
      std::ceil((target - before) / Weight(Level(logit, top().logit, nucleus.temperature)));
  KeepThrough(Earlier(later_cuts, Later(packed_.NthTie(logit, ties), nucleus.sure_through)));
}

void Window::KeepNearestMean(double mass, size_t at_least) {
  const Moments moments = Weigh();
  if (IsOneToken()) return;
  const double mean = moments.mean * temperature_;
  // Down to twice the mean gap, the tokens gathered are all those within some distance of the
  // mean. The last factor makes room for ties with the farthest.
  const Entry enough = Later(FloorOfTail(1 - mass, moments.log_z, temperature_), Nth(at_least));
  PackAndWeigh(FloorAtGap(std::min(2 * mean, Level(enough.logit, top().logit, 1)) * 1.001),
               temperature_);

  const auto distance = [&](size_t i) {
    return std::abs(Level(packed_.logits[i], top().logit, 1) - mean);
  };
  const auto radius_holding = [&](double weight) {
    for (size_t i = 0; i < packed_.size; ++i) keys_[i] = -distance(i);
    return -kernels_->select_by_weight(keys_.data(), weights_.data(), packed_.size, weight).key;
  };
  double radius = radius_holding(JustUnder(mass) * std::exp(moments.log_z));
  if (at_least > 1) {
    std::fill_n(weights_.data(), packed_.size, 1.0);
    radius = std::max(radius, radius_holding(static_cast<double>(at_least)));
  }

  Range kept = {kLastRank, top()};
  for (size_t i = 0; i < packed_.size; ++i) {
    if (distance(i) > JustOver(radius)) continue;
    kept = {Earlier(kept.first, packed_[i]), Later(kept.last, packed_[i])};
  }
  KeepThrough(kept.last);
  DropBefore(kept.first);
}

void Window::DropBefore(Entry first) {
  Settle();
  if (first.id == top().id) return;
  range_.first = first;
  Gather(kLastRank);
  Pack();
}

// Whether the tokens that rank before this one are enough to show that a waiting rank cut, and any
// nucleus after it, keep it.
bool Window::SurelyKeeps(Entry token) const {
  const size_t count = rank_cut_ ? rank_cut_->count : 0;
  const auto reaches = [&](float logit) { return logit >= token.logit; };
  if (std::cmp_greater(std::count_if(view_.tops, view_.tops + view_.blocks(), reaches), count) ||
      kernels_->count(view_, token, count + 1) > count) {
    return false;
  }
  if (!nucleus_) return true;
  Nucleus with_least_z = *nucleus_;
  with_least_z.window = {top(), token};
  return with_least_z.Judge(*kernels_, view_, token) == Verdict::kInside;
}

// The race runs before the waiting cuts. If they keep its winner, it would have won after them too.
// If not, they keep no later rank either, and the same clocks race the ranks before it.
Entry Window::Race(const Clocks& clocks) {
  while (!IsOneToken()) {
    const Entry winner = kernels_->race(row_, range_, temperature_, clocks, work_.data());
    if (winner.id == top().id || (rank_cut_ && SurelyKeeps(winner))) return winner;
    SettleRankCut();
    if (!range_.Contains(winner)) continue;
    const Verdict verdict = nucleus_ ? nucleus_->Judge(*kernels_, view_, winner) : Verdict::kInside;
    if (verdict == Verdict::kInside || (verdict == Verdict::kTooClose && Contains(winner))) {
      return winner;
    }
    KeepThrough(JustBefore(winner));
  }
  return top();
}

}  // namespace kbt::internal
