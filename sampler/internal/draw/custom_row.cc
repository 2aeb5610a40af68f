#include "sampler/internal/draw/custom_row.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/str_cat.h"
#include "sampler/errors.h"

namespace kbt::internal {

absl::Status CustomRow::Run(const CustomStage& stage, float floor, Candidates& candidates) {
  const auto [ids, logits] = candidates.AllLogits();
  size_ = ids.size();
  std::ranges::copy(ids, ids_.Fit(size_));
  std::ranges::copy(logits, logits_.Fit(size_));
  sorter_.Fit(size_);
  const std::span<const int32_t> places = sorter_.Sort(logits_.data(), size_);

  double temperature = candidates.divisor();
  const auto shown = [&](size_t rank) { return logits_[places[rank]] / temperature; };
  const std::span ranked_ids(ranked_ids_.Fit(size_), size_);
  const std::span given(ranked_logits_.Fit(size_), size_);
  for (size_t rank = 0; rank < size_; ++rank) {
    ranked_ids[rank] = ids_[places[rank]];
    given[rank] = shown(rank);
  }
  stage(ranked_ids, given);

  double best = -INFINITY;
  bool only_drops = true;
  for (size_t rank = 0; rank < size_; ++rank) {
    if (!(given[rank] < INFINITY)) {
      return {kBadLogit, absl::StrCat("bad_logit: the custom stage gave token ", ranked_ids[rank],
                                      std::isnan(given[rank]) ? " NaN" : " +inf")};
    }
    best = std::max(best, given[rank]);
    only_drops &= given[rank] == -INFINITY || given[rank] == shown(rank);
  }
  if (best == -INFINITY)
    return {kNoCandidate, "no_candidate: the custom stage dropped every token"};

  // Tokens that it only drops from keep their very logits, so that no later step rounds otherwise.
  // New logits keep the most digits, and cannot overflow, as gaps to the best.
  Entry top = AfterAll(kDead);
  for (size_t rank = 0; rank < size_; ++rank) {
    float& logit = logits_[places[rank]];
    const double gap = given[rank] - best;
    if (!only_drops) logit = gap > floor ? static_cast<float>(gap) : kDead;
    if (gap == -INFINITY) logit = kDead;
    top = Earlier(top, {logit, ranked_ids[rank]});
  }
  if (!only_drops) temperature = 1;

  RowView view = {.data = logits_.data(), .size = size_, .ids = ids_.data()};
  view.tops = tops_.Fit(view.blocks());
  ActiveKernels().scan(view);
  candidates.Open(view, {top}, size_);
  candidates.SetTemperature(temperature);
  return absl::OkStatus();
}

float CustomRow::At(Token id) const {
  const size_t place = std::lower_bound(ids_.data(), ids_.data() + size_, id) - ids_.data();
  return place < size_ && ids_[place] == id ? logits_[place] : kDead;
}

}  // namespace kbt::internal
