#include "sampler/internal/draw/candidates.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "sampler/internal/base/assert.h"

namespace kbt::internal {

// From 1, in id order; the last if there are fewer.
Entry Candidates::List::NthTie(float logit, double nth) const {
  Token id = 0;
  size_t left = static_cast<size_t>(std::clamp(nth, 1.0, static_cast<double>(size)));
  for (size_t i = 0; i < size && left > 0; ++i) {
    if (logits[i] != logit) continue;
    id = ids[i];
    --left;
  }
  return {logit, id};
}

void Candidates::Open(const RowView& row, Range range, size_t most_alive) {
  KBT_ASSERT(std::isfinite(range.first.logit));
  kernels_ = &ActiveKernels();
  compact_ = whole_row_ = row;
  range_ = range;
  temperature_ = 1;
  frozen_ = has_dropped_ = false;
  top_k_.reset();
  top_p_.reset();
  known_z_.reset();
  // All at once, so that a path taken for the first time in a long run does not allocate.
  if (most_alive <= room_ && row.blocks() <= room_for_blocks_) return;
  room_ = room_for_blocks_ = 0;  // In case memory runs out.
  for (List* list : {&gathered_, &packed_}) {
    list->logits.Fit(most_alive);
    list->ids.Fit(most_alive);
  }
  packed_tops_.Fit(whole_row_.blocks());
  sampled_tops_.Fit(whole_row_.blocks());
  work_.Fit(std::max(most_alive, whole_row_.blocks()));
  keys_.Fit(most_alive);
  weights_.Fit(most_alive);
  head_.Fit(most_alive);
  sorter_.Fit(most_alive);
  room_ = most_alive;
  room_for_blocks_ = row.blocks();
}

bool Candidates::Contains(Entry token) {
  MakeDeferredCuts();
  return range_.Contains(token);
}

size_t Candidates::CountThrough(Entry last) {
  MakeDeferredCuts();
  return kernels_->count(compact_, Earlier(last, range_.last), SIZE_MAX);
}

// The mean square of the gaps is at least their squared mean, so the variance is off by less than
// three errors of the former.
std::pair<double, double> Candidates::Deviation(bool is_exact) {
  MakeDeferredCuts();
  RowView row = compact_;
  if (is_exact) row.summed = {};
  double center = top().logit;
  for (int pass = 0;; ++pass) {
    const PowerSums sums = kernels_->spread(row, range_, center);
    const double mean = sums.first / sums.zeroth;
    const double variance = sums.second / sums.zeroth - mean * mean;
    const double doubt =
        row.summed.kind == Sums::kSpread ? 3 * kSpreadError * sums.second / sums.zeroth : 0;
    // A center far from the mean costs digits, and then earns a second pass.
    if (doubt > 0 || pass == 1 || mean * mean <= 1000 * variance)
      return {std::sqrt(std::max(0.0, variance - doubt)),
              std::sqrt(std::max(0.0, variance + doubt))};
    center += mean;
  }
}

Moments Candidates::MomentsOf(Range range, SumRequest request, bool is_exact) const {
  range = range.ForWeighing(request.temperature);
  std::optional<PowerSums> others;
  if (!is_exact && !compact_.ids && !range.HasFloor() && compact_.size > kBlock)
    others = kernels_->estimate(compact_, range.first, request);
  const double error = others ? kEstimateError : 0;
  if (!others) others = kernels_->weigh(compact_, range, request);
  const double z = 1 + others->zeroth;
  const double mean = others->first / z;
  return {std::log1p(others->zeroth), mean, std::max(0.0, others->second / z - mean * mean), error};
}

double Candidates::LogZAt(double temperature) {
  MakeDeferredCuts();
  if (IsOneToken()) return 0;
  if (!known_z_ || known_z_->temperature != temperature ||
      !RanksBefore(FloorAtGap(kWeightlessLevel * temperature), range_.last)) {
    known_z_ = {temperature, MomentsOf(range_, {Sums::kWeights, temperature}, true).log_z};
  }
  return known_z_->log_z;
}

Moments Candidates::WeighAt(double temperature) {
  MakeDeferredCuts();
  return IsOneToken() ? Moments() : MomentsOf(range_, {Sums::kVariance, temperature}, true);
}

Moments Candidates::EstimateAt(Sums kind, double temperature) {
  MakeDeferredCuts();
  return IsOneToken() ? Moments() : MomentsOf(range_, {kind, temperature}, false);
}

bool Candidates::IsEmptyBetween(double high, double low) {
  Gather(Range{FloorAtGap(high), range_.last}.Through(FloorAtGap(low)), 1);
  return gathered_.size == 0;
}

void Candidates::Gather(Range range, size_t enough) {
  gathered_.size =
      kernels_->gather(compact_, range, enough, gathered_.logits.data(), gathered_.ids.data());
}

// A logit that `count` tokens probably reach. It only saves work: GatherFirst checks it.
float Candidates::GuessFloor(Range range, size_t count) {
  const auto nth = [&](const float* logits, size_t size, size_t rank) {
    return static_cast<float>(kernels_->select_by_rank(logits, size, rank, work_.data()).key);
  };
  if (count <= compact_.blocks()) return nth(compact_.tops, compact_.blocks(), count);

  // A sample of the blocks, which leaves out the first, where the best tokens crowd.
  constexpr size_t kEvery = 16;
  if (compact_.blocks() < 4 * kEvery || count > compact_.size / 2) return kLastRank.logit;
  RowView sample = compact_;
  sample.tops = sampled_tops_.data();
  for (size_t i = 0; i < RoundUp(compact_.blocks(), 64); ++i) {
    sample.tops[i] = i % kEvery == kEvery / 2 ? compact_.tops[i] : kDead;
  }
  const size_t size =
      kernels_->gather(sample, range, SIZE_MAX, gathered_.logits.data(), gathered_.ids.data());
  const size_t rank = 3 * count / (2 * kEvery) + 16;
  return rank < size ? nth(gathered_.logits.data(), size, rank) : kLastRank.logit;
}

// Gathers the first `count` ranks, among others, and returns the last of them.
Entry Candidates::GatherFirst(Range range, size_t count, bool all_ties) {
  const size_t enough = all_ties ? SIZE_MAX : count;
  const Entry floor = AfterAll(GuessFloor(range, count));
  Gather(range.Through(floor), enough);
  if (gathered_.size < count && RanksBefore(floor, range.last)) Gather(range, enough);
  KBT_ASSERT(gathered_.size > 0);
  count = std::min(count, gathered_.size);
  const auto [logit, before] =
      kernels_->select_by_rank(gathered_.logits.data(), gathered_.size, count, work_.data());
  if (all_ties) return AfterAll(static_cast<float>(logit));
  return gathered_.NthTie(static_cast<float>(logit), static_cast<double>(count) - before);
}

Entry Candidates::Nth(size_t rank) {
  if (rank <= 1) return top();
  MakeDeferredCuts();
  return GatherFirst(range_, rank, false);
}

Entry Candidates::LastThrough(Entry floor) {
  MakeDeferredCuts();
  Gather(range_.Through(floor));
  Entry last = top();
  for (size_t i = 0; i < gathered_.size; ++i) last = Later(last, gathered_[i]);
  return last;
}

std::span<const Entry> Candidates::Head(size_t count) {
  if (count == 0) return {};
  MakeDeferredCuts();
  const Entry last = GatherFirst(range_, count, false);
  count = 0;
  for (size_t i = 0; i < gathered_.size; ++i) {
    const Entry token = gathered_[i];
    gathered_.logits[count] = token.logit;
    gathered_.ids[count] = token.id;
    count += RanksBefore(last, token) ? 0 : 1;
  }
  std::ranges::transform(sorter_.Sort(gathered_.logits.data(), count), head_.data(),
                         [&](size_t place) { return gathered_[place]; });
  return {head_.data(), count};
}

std::pair<std::span<const Token>, std::span<const float>> Candidates::AllLogits() {
  MakeDeferredCuts();
  Gather(range_);
  return {{gathered_.ids.data(), gathered_.size}, {gathered_.logits.data(), gathered_.size}};
}

Candidates::Softmax Candidates::All() {
  MakeDeferredCuts();
  const double z = PackAndWeigh(range_, temperature_);
  const std::span weights(weights_.data(), packed_.size);
  kernels_->normalise(weights, z);
  return {{packed_.ids.data(), packed_.size}, weights, std::log(z)};
}

// Goes on with what was just gathered. The caller must cut the candidates to lie within that.
void Candidates::Pack() {
  std::swap(gathered_, packed_);
  const size_t size = RoundUp(packed_.size, kBlock);
  std::fill(packed_.logits.data() + packed_.size, packed_.logits.data() + size, kDead);
  compact_ = {.data = packed_.logits.data(),
              .size = size,
              .ids = packed_.ids.data(),
              .tops = packed_tops_.data()};
  kernels_->scan(compact_);
}

// Returns the sum of the weights.
double Candidates::PackAndWeigh(Range range, double temperature) {
  Gather(range);
  Pack();
  return kernels_->exponentiate(compact_, top().logit, temperature, weights_.data());
}

void Candidates::SetTemperature(double temperature) {
  frozen_ = temperature == 0;
  if (frozen_) return KeepThrough(top());
  temperature_ = temperature;
}

void Candidates::KeepThrough(Entry last) {
  range_.last = Later(top(), Earlier(last, range_.last));
  if (!IsOneToken()) return;
  top_k_.reset();
  top_p_.reset();
}

void Candidates::KeepFirst(size_t count, bool keep_ties) {
  if (IsOneToken() || count >= compact_.size) return;
  if (count == 1) return KeepThrough(keep_ties ? AfterAll(top().logit) : top());
  MakeDeferredCuts();
  top_k_ = {count, keep_ties};
}

void Candidates::KeepMass(double mass, Entry at_least_through) {
  if (top_p_ || has_dropped_) MakeDeferredCuts();
  if (mass == 0 || IsOneToken()) return KeepThrough(at_least_through);
  top_p_ = {.range = range_.ForWeighing(temperature_),
            .temperature = temperature_,
            .mass = mass,
            .sure_through = at_least_through};
}

void Candidates::MakeDeferredCuts() {
  PackWhatIsLeft();
  MakeTopK();
  MakeTopP();
}

void Candidates::MakeTopK() {
  if (!top_k_) return;
  // A deferred top-p needs all that it saw, even the tokens that later cuts have removed.
  const Range seen = top_p_ ? top_p_->range : range_;
  const Range kept = seen.Through(GatherFirst(seen, top_k_->count, top_k_->keep_ties));
  Pack();
  top_k_.reset();
  if (top_p_) top_p_->range = kept;
  KeepThrough(kept.last);
}

void Candidates::MakeTopP() {
  if (!top_p_) return;
  KBT_ASSERT(!top_k_ && top_p_->range.first.id == top().id);
  const Nucleus nucleus = *top_p_;
  top_p_.reset();
  const RowView row = compact_;
  const SumRequest request = {Sums::kWeights, nucleus.temperature};
  if (!row.ids) {  // Packing leaves such a row as it is, so it can be read again.
    const Moments estimate = MomentsOf(nucleus.range, request, false);
    for (const size_t tail_count : kGuessesOfTail) {
      if (estimate.log_z > kFlatLogZ) break;
      if (const std::optional<Entry> end = EndOf(nucleus, estimate, tail_count))
        return KeepThrough(*end);
      compact_ = row;
    }
  }
  KeepThrough(
      EndOf(nucleus, MomentsOf(nucleus.range, request, true), SIZE_MAX).value_or(kLastRank));
}

// Packs tokens as if only `tail_count` came after them. Unless that is SIZE_MAX, it answers only if
// the whole row must give the same answer, for every Z within the error.
std::optional<Entry> Candidates::EndOf(const Nucleus& nucleus, const Moments& moments,
                                       size_t tail_count) {
  // The tokens after the floor hold less than the share that is cut, so the cut falls before them.
  const Entry floor = FloorOfTail(top().logit, nucleus.temperature, moments.log_z, 1 - nucleus.mass,
                                  std::min(tail_count, compact_.size));
  const double packed =
      PackAndWeigh(nucleus.range.Through(Later(floor, nucleus.sure_through)), nucleus.temperature);
  const double target = NucleusWeight(nucleus.mass, std::exp(moments.log_z));
  const double doubt = moments.error * target;
  if (tail_count != SIZE_MAX && packed < JustOver(target + doubt)) return std::nullopt;
  std::copy_n(packed_.logits.data(), packed_.size, keys_.data());
  const auto [key, before] =
      kernels_->select_by_weight(keys_.data(), weights_.data(), packed_.size, target);
  const auto logit = static_cast<float>(key);
  const auto ties = [&](double weight) {
    return std::ceil((weight - before) / Weight(Level(logit, top().logit, nucleus.temperature)));
  };
  if (doubt > 0 && ties(target - doubt) != ties(target + doubt)) return std::nullopt;
  return Later(packed_.NthTie(logit, ties(target)), nucleus.sure_through);
}

// The draw needs no packed copy, so that waits for a query.
void Candidates::DropBefore(Entry first) {
  MakeDeferredCuts();
  if (first.id == top().id) return;
  KBT_ASSERT(range_.Contains(first));
  range_.first = first;
  known_z_.reset();
  has_dropped_ = true;
}

void Candidates::PackWhatIsLeft() {
  if (!std::exchange(has_dropped_, false)) return;
  Gather(range_);
  Pack();
}

// Whether the tokens through this one are enough to show that the deferred cuts keep it. Top-k does
// if they are at most k; each block whose top reaches the token may hold one, which is a quick way
// to give up. Top-p then sees at least those tokens, and a larger Z could only keep more.
bool Candidates::SurelyKeeps(Entry token) const {
  const size_t count = top_k_ ? top_k_->count : 0;
  const auto reaches = [&](float logit) { return logit >= token.logit; };
  if (std::cmp_greater(std::count_if(compact_.tops, compact_.tops + compact_.blocks(), reaches),
                       count) ||
      kernels_->count(compact_, token, count + 1) > count) {
    return false;
  }
  if (!top_p_) return true;
  Nucleus with_least_z = *top_p_;
  with_least_z.range = {top(), token};
  return with_least_z.Judge(*kernels_, compact_, token) == Membership::kInside;
}

Entry Candidates::ArgmaxOfList(const Noise& noise) const {
  Scored leader = {noise.Score(top().id, 0), top()};
  for (size_t i = 0; i < whole_row_.size; ++i) {
    const Entry token = {static_cast<const float*>(whole_row_.data)[i], whole_row_.ids[i]};
    if (token.id == top().id || !range_.Contains(token)) continue;
    const double level = Level(token.logit, top().logit, temperature_);
    if (noise.MostScore(token.id, level) >= leader.score)
      leader = Better(leader, {noise.Score(token.id, level), token});
  }
  return leader.token;
}

// The draw runs before the deferred cuts. If they keep its winner, it would have won after them
// too, among fewer rivals. If not, they keep no later rank either, and it is made again among the
// earlier ranks, with the same noise.
Entry Candidates::GumbelArgmax(const Noise& noise) {
  while (!IsOneToken()) {
    const Entry winner = whole_row_.ids ? ArgmaxOfList(noise)
                                        : kernels_->gumbel_argmax(whole_row_, range_, temperature_,
                                                                  noise, work_.data());
    if (winner.id == top().id || (top_k_ && SurelyKeeps(winner))) return winner;
    MakeTopK();
    if (!range_.Contains(winner)) continue;
    const Membership membership =
        top_p_ ? top_p_->Judge(*kernels_, compact_, winner) : Membership::kInside;
    if (membership == Membership::kInside ||
        (membership == Membership::kTooClose && Contains(winner))) {
      return winner;
    }
    KeepThrough(JustBefore(winner));
  }
  return top();
}

}  // namespace kbt::internal
