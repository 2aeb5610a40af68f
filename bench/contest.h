// kbt beside a bare read, a scalar sampler and llama.cpp, on one rotation of rows.

#ifndef KBT_BENCH_CONTEST_H_
#define KBT_BENCH_CONTEST_H_

#include <string>
#include <vector>

#include "bench/engine.h"
#include "bench/rotation.h"
#include "bench/settings.h"

namespace kbt::bench {

// Microseconds a token; 0 for what was not timed.
struct Result {
  std::string setting;
  double kbt;
  double read;
  double scalar;
  double llama;
  double kbt_p99 = 0;
};

// Checks kbt's tokens against the reference first, and throws if one differs. The bare read and
// the peers always get the float32 rows. With an engine, the rotation must be its rows.
std::vector<Result> RunContest(const Rotation& rotation, const std::vector<Setting>& settings,
                               bool with_peers, Engine* engine = nullptr);

// Calls other than a draw.
std::vector<Result> TimeOtherCalls(const Rotation& rotation, Engine* engine = nullptr);

}  // namespace kbt::bench

#endif  // KBT_BENCH_CONTEST_H_
