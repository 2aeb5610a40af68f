#include "sampler/llama/preload/summary.h"

#include <unistd.h>

#include <atomic>
#include <cmath>
#include <cstdio>
#include <cstdlib>

#include "absl/strings/str_cat.h"
#include "sampler/llama/preload/host.h"

namespace kbt::preload::summary {
namespace {

constexpr std::chrono::minutes kInterval(1);

std::atomic<int64_t> drawn, nanoseconds, marked, loops, refused, failed;
std::atomic<bool> exits_with_failure;
std::atomic<Clock::time_point> due;

void Write() {
  const double each =
      static_cast<double>(nanoseconds) / static_cast<double>(std::max<int64_t>(drawn, 1));
  Log(absl::StrCat("so far: ", drawn.load(), " tokens drawn, ", std::round(each / 100) / 10,
                   " us a draw, ", marked.load(), " marked, ", loops.load(),
                   " loops broken; requests: ", refused.load(), " refused, ", failed.load(),
                   " failed"));
}

}  // namespace

void Start() {
  due = Clock::now() + kInterval;
  std::atexit([] {
    if (drawn + refused + failed > 0) Write();
    if (!exits_with_failure) return;
    std::fflush(nullptr);
    _exit(1);
  });
}

void Drew(Clock::time_point start, bool is_marked) {
  const Clock::time_point now = Clock::now();
  ++drawn;
  nanoseconds += std::chrono::nanoseconds(now - start).count();
  marked += is_marked;
  if (Clock::time_point was = due; now >= was && due.compare_exchange_strong(was, now + kInterval))
    Write();
}

void BrokeLoop() { ++loops; }
void Refused() { ++refused; }
void Failed() { ++failed; }
void ExitWithFailure() { exits_with_failure = true; }

}  // namespace kbt::preload::summary
