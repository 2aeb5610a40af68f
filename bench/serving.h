// Batches beside a bare read and llama.cpp, and shards beside gathering the row.

#ifndef KBT_BENCH_SERVING_H_
#define KBT_BENCH_SERVING_H_

#include <cstddef>

#include "bench/rotation.h"

namespace kbt::bench {

// Each prints a table, and throws if a token is not that of a sampler on its own.
void PrintBatches(const Source& source);
void PrintShards(const Source& source, size_t ranks);

}  // namespace kbt::bench

#endif  // KBT_BENCH_SERVING_H_
