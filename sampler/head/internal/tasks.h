// The loops that hand out and fetch a head's work.

#ifndef KBT_SAMPLER_HEAD_INTERNAL_TASKS_H_
#define KBT_SAMPLER_HEAD_INTERNAL_TASKS_H_

#include <algorithm>
#include <cstddef>
#include <span>

#include "hwy/cache_control.h"
#include "sampler/batch.h"
#include "sampler/internal/kernels/kernels.h"

namespace kbt::internal::head {

// Calls work(first, end) for each run of `grain` indices below `count`: on the host's threads, if
// there are any and there are two runs.
template <class Work>
void InRuns(const Executor* executor, size_t count, size_t grain, Work work) {
  const size_t runs = DivideUp(count, grain);
  const auto run = [&](size_t i) { work(i * grain, std::min(count, (i + 1) * grain)); };
  // By reference, so that nothing is allocated.
  const Executor none;
  RunOn(executor && runs > 1 ? *executor : none, runs, std::cref(run));
}

// Calls visit(i, row) for each id's row of `bytes` bytes. The CPU reads ahead by itself only where
// ids follow each other.
template <class RowOf, class Visit>
void ForEachRow(std::span<const Token> ids, size_t bytes, RowOf row_of, Visit visit) {
  constexpr size_t kAhead = 2;
  for (size_t i = 0; i < ids.size() + kAhead; ++i) {
    if (i < ids.size() && (i == 0 || ids[i] != ids[i - 1] + 1)) {
      const auto* const row = static_cast<const char*>(row_of(ids[i]));
      for (size_t at = 0; at < bytes; at += 64) hwy::Prefetch(row + at);
    }
    if (i >= kAhead) visit(i - kAhead, row_of(ids[i - kAhead]));
  }
}

}  // namespace kbt::internal::head

#endif  // KBT_SAMPLER_HEAD_INTERNAL_TASKS_H_
