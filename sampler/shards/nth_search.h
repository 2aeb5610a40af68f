// Finds the n-th rank of a row that no one holds whole.

#ifndef KBT_SAMPLER_SHARDS_NTH_SEARCH_H_
#define KBT_SAMPLER_SHARDS_NTH_SEARCH_H_

#include <cmath>
#include <cstddef>
#include <span>

#include "sampler/internal/rules/rank.h"
#include "sampler/shards/message.h"

namespace kbt::internal {

// Each slice's quantiles bound how many of its tokens rank before any other slice's. With 64 of
// them, a round leaves under a twentieth of the tokens in doubt.
class NthSearch {
 public:
  NthSearch() = default;  // Has nothing to find.
  explicit NthSearch(size_t n) : n_(n), is_open_(true) {}

  bool is_open() const { return is_open_; }
  Entry found() const { return last_; }  // kLastRank if there are fewer tokens.

  Query query() const {
    return {.kind = Query::kQuantiles, .count = n_, .first = first_, .last = last_};
  }
  void Merge(std::span<const Message* const> answers);

 private:
  size_t n_ = 0;
  bool is_open_ = false;
  Entry first_ = BeforeAll(INFINITY);  // The n-th is after this, and not after `last_`.
  Entry last_ = kLastRank;
};

}  // namespace kbt::internal

#endif  // KBT_SAMPLER_SHARDS_NTH_SEARCH_H_
