// Benchmarks of whole batches, and of rows that are split among processes.

#ifndef KBT_BENCH_SERVING_H_
#define KBT_BENCH_SERVING_H_

#include "bench/contest.h"

namespace kbt::bench {

// "batch/...": a step of several samplers, as the vocabulary, the history and the batch grow.
void EnterBatches(const Source& source);

// "shards/...": the counters give what a rank sends for each token.
void EnterShards(const Source& source);

}  // namespace kbt::bench

#endif  // KBT_BENCH_SERVING_H_
