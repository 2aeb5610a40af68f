#include "sampler/shards/nth_search.h"

#include <algorithm>
#include <vector>

#include "sampler/internal/base/scratch.h"

namespace kbt::internal {

void NthSearch::Merge(std::span<const Message* const> answers) {
  // A slice's tokens through any place number at least the position of its latest quantile so far,
  // and less than that of its next. Going down the ranks, each quantile raises both bounds.
  struct Quantile {
    Entry token;
    size_t adds_at_least;
    size_t adds_at_most;
  };
  const Scratch<std::vector<Quantile>> quantiles;
  quantiles->clear();
  size_t least = 0;
  size_t most = 0;
  for (const Message* answer : answers) {
    const size_t count = answer->tokens().size();
    const auto place = [&](size_t i) {
      return i < count ? PlaceOfQuantile(i, count, answer->between) : answer->between + 1;
    };
    least += answer->before;
    most += answer->before + place(0) - 1;
    for (size_t i = 0; i < count; ++i) {
      quantiles->push_back(
          {answer->tokens()[i], place(i) - (i > 0 ? place(i - 1) : 0), place(i + 1) - place(i)});
    }
  }
  std::ranges::sort(*quantiles, RanksBefore, &Quantile::token);

  for (const Quantile& quantile : *quantiles) {
    least += quantile.adds_at_least;
    most += quantile.adds_at_most;
    if (most < n_) first_ = quantile.token;
    if (least < n_) continue;
    last_ = quantile.token;
    is_open_ = most > n_;
    return;
  }
  is_open_ = false;
}

}  // namespace kbt::internal
