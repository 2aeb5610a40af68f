// What ten times the vocabulary, the history or the batch costs.

#ifndef KBT_BENCH_SCALING_H_
#define KBT_BENCH_SCALING_H_

#include "bench/rotation.h"

namespace kbt::bench {

void PrintScaling(const Source& source);

}  // namespace kbt::bench

#endif  // KBT_BENCH_SCALING_H_
