#include "sampler/internal/lazy/bounded_row.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <utility>

namespace kbt::internal {
namespace {

constexpr uint32_t kNoChange = UINT32_MAX;

}  // namespace

bool BoundedRow::Load(const SamplerState& state, Logits bounds, Mask mask, LogitSource source) {
  source_ = source;
  Row::Filters filters = state.FiltersWith(mask);
  mask_floor_ = filters.floor;
  if (filters.second_mask) {  // The source is the host's code, so keep no pointer into the sampler.
    allowed_.assign(filters.second_mask->begin(), filters.second_mask->end());
    filters.second_mask = allowed_;
  }
  if (!row_.Load(bounds, state.options.vocab_size, filters).ok() ||
      !state.CheckReady(row_.vocab_size()).ok()) {
    return false;
  }
  row_.MaskTheFloor();
  const size_t size = row_.end();
  for (Buffer<float>* buffer : {&known_, &biased_, &bounds_, &noises_, &answers_})
    buffer->Fit(size);
  for (Buffer<Token>* buffer : {&ids_, &asked_}) buffer->Fit(size);
  unopened_.Fit(size);
  verdicts_.Fit(size);
  weights_.Fit(size);
  first_change_.Fit(size);
  std::fill_n(flags_.Fit(size), size, kLoose);
  opened_.clear();
  opened_.reserve(size);
  is_in_doubt_ = false;

  std::vector<Change>& changes = changes_.changes;
  changes.clear();
  changes_.vocab_size = size;
  state.editor.BanAndBias(state.options, state.history, SoftRules::kAll, repeats_, changes_);
  first_penalty_ = changes.size();
  state.editor.Penalise(state.options, state.history, repeats_, changes_);
  for (const Change& change : std::span(changes).first(first_penalty_)) row_.Apply(change);
  for (const Change& change : changes) biased_[change.id] = row_.At(change.id);
  const double temperature = MaskTemperature(state.options);
  // With no edit, a finite mask under the top has no weight beside it, and so cannot matter.
  doubtful_floor_ = changes.empty()
                        ? kDead
                        : std::max<double>(FloorOfFiniteMasks(row_.FindTop(), temperature),
                                           HighestLoneMask(temperature));
  for (const Change& change : std::span(changes).subspan(first_penalty_)) row_.Apply(change);
  next_change_.Fit(changes.size());
  for (auto i = static_cast<uint32_t>(changes.size()); i-- > 0;) {
    const Token id = changes[i].id;
    next_change_[i] = flags_[id] == kIsEdited ? first_change_[id] : kNoChange;
    first_change_[id] = i;
    flags_[id] = kIsEdited;
  }
  return row_.Finish().ok();
}

void BoundedRow::Learn(Token id, float unedited, Stage stage) {
  float value = unedited <= mask_floor_ ? kDead : unedited;
  if (flags_[id] & kIsEdited) {
    biased_[id] = value;
    for (uint32_t i = first_change_[id]; i != kNoChange; i = next_change_[i]) {
      value = changes_.changes[i].Of(value);
      if (i < first_penalty_) biased_[id] = value;
    }
  }
  if (!(value < INFINITY)) {
    is_in_doubt_ = true;
    value = kDead;
  }
  known_[id] = value;
  flags_[id] = (flags_[id] & kIsEdited) | stage;
}

size_t BoundedRow::Gather(float floor) {
  return ActiveKernels().gather(row_.view(), {BeforeAll(INFINITY), AfterAll(floor)}, SIZE_MAX,
                                bounds_.data(), ids_.data());
}

// Makes `bounds_` the best that can be known of the gathered tokens without opening them.
void BoundedRow::Tighten(size_t count) {
  if (!source_.refiner) return;
  size_t loose = 0;
  for (size_t i = 0; i < count; ++i) {
    asked_[loose] = ids_[i];
    loose += StageOf(ids_[i]) == kLoose;
  }
  if (loose > 0) source_.refiner->Tighten({asked_.data(), loose}, answers_.data());
  for (size_t i = 0; i < loose; ++i) Learn(asked_[i], answers_[i], kTight);
  for (size_t i = 0; i < count; ++i) bounds_[i] = known_[ids_[i]];
}

void BoundedRow::Open(std::span<const Unopened> unopened) {
  size_t count = 0;
  for (const Unopened& token : unopened) {
    asked_[count++] = token.id;
    known_[token.id] = token.bound;
    flags_[token.id] = (flags_[token.id] & kIsEdited) | kOpen;
  }
  if (source_.allows) {
    std::fill_n(verdicts_.data(), count, 0);
    (*source_.allows)({asked_.data(), count}, {verdicts_.data(), count});
    count = 0;
    for (size_t i = 0; i < unopened.size(); ++i) {
      if (verdicts_[i]) asked_[count++] = unopened[i].id;
    }
  }
  if (source_.refiner && count > 0) {
    source_.refiner->Open({asked_.data(), count}, answers_.data());
    for (size_t i = 0; i < count; ++i) Learn(asked_[i], answers_[i], kOpen);
  }
  for (const Token id : std::span(asked_.data(), count)) {
    if (known_[id] == kDead) continue;
    opened_.push_back({known_[id], id});
    is_in_doubt_ |= (flags_[id] & kIsEdited ? biased_[id] : known_[id]) <= doubtful_floor_;
  }
}

template <class Key, class Matters, class Update>
void BoundedRow::OpenBestFirst(size_t count, Key key, Matters matters, Update update) {
  Tighten(count);
  Unopened* first = unopened_.data();
  Unopened* end = first;
  for (size_t i = 0; i < count; ++i) {
    *end = {ids_[i], bounds_[i], noises_[i]};
    end += matters(*end) && StageOf(ids_[i]) != kOpen;
  }
  // The best few mostly rule out the rest. In case they do not, the batches grow.
  for (ptrdiff_t batch = 2 + (end - first) / 32; first != end; batch *= 3) {
    Unopened* const rest = first + std::min(batch, end - first);
    std::ranges::nth_element(first, rest, end, std::greater(), key);
    Open({first, rest});
    update();
    first = rest;
    end = std::remove_if(first, end, std::not_fn(matters));
  }
}

Entry BoundedRow::NthOpened(size_t rank) {
  if (rank == 0 || rank > opened_.size()) return kLastRank;
  const auto nth = opened_.begin() + static_cast<ptrdiff_t>(rank - 1);
  std::ranges::nth_element(opened_, nth, RanksBefore);
  return *nth;
}

void BoundedRow::OpenDownTo(float floor, size_t rank) {
  const auto update = [&] { floor = std::max(floor, NthOpened(rank).logit); };
  const auto open_from = [&](float from) {
    const size_t count = Gather(from);
    std::fill_n(noises_.data(), count, 0);
    OpenBestFirst(
        count, [](const Unopened& s) { return s.bound; },
        [&](const Unopened& s) { return s.bound >= floor; }, update);
  };
  update();
  // With nothing opened there is no floor to gather from, so try the highest blocks first.
  const size_t blocks = row_.view().blocks();
  for (size_t tried = blocks / 16 + 1; floor == kLowestLogit && tried <= blocks; tried *= 8) {
    const Selection nth =
        ActiveKernels().select_by_rank(row_.view().tops, blocks, tried, answers_.data());
    open_from(std::max(static_cast<float>(nth.key), kLowestLogit));
  }
  open_from(floor);
}

Entry BoundedRow::GumbelArgmax(Entry top, Entry last, double temperature, const Noise& noise) {
  Scored leader;
  size_t scored = 0;
  const auto update = [&] {
    for (const Entry token : opened().subspan(std::exchange(scored, opened_.size()))) {
      if (RanksBefore(last, token)) continue;
      leader = Better(leader,
                      {noise.Score(token.id, Level(token.logit, top.logit, temperature)), token});
    }
  };
  update();
  const auto key = [&](const Unopened& s) {
    return Level(s.bound, top.logit, temperature) + s.noise;
  };
  OpenBestFirst(
      ActiveKernels().contenders(row_.view(), {top, last}, temperature, noise, leader.score,
                                 {ids_.data(), bounds_.data(), noises_.data()}),
      key, [&](const Unopened& s) { return s.bound >= last.logit && key(s) >= leader.score; },
      update);
  return leader.token;
}

double BoundedRow::MostUnopenedWeight(Entry top, float floor, double temperature) {
  const size_t count = Gather(floor);
  Tighten(count);
  for (size_t i = 0; i < count; ++i)
    bounds_[i] = StageOf(ids_[i]) == kOpen ? kDead : std::min(bounds_[i], top.logit);
  return ActiveKernels().exponentiate({.data = bounds_.data(), .size = count}, top.logit,
                                      temperature, weights_.data());
}

}  // namespace kbt::internal
