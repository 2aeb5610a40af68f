// An executor on the OpenMP threads that an engine already keeps spinning. Threads of kbt's own
// would compete with them.

#ifndef KBT_SAMPLER_HEAD_INTERNAL_OPENMP_H_
#define KBT_SAMPLER_HEAD_INTERNAL_OPENMP_H_

#include <atomic>
#include <cstddef>
#include <functional>

#include "sampler/batch.h"

namespace kbt::internal::head {

// GOMP_parallel, which GNU's, LLVM's and Intel's runtimes all export.
using Parallel = void (*)(void (*body)(void*), void* data, unsigned threads, unsigned flags);

// Empty without a runtime, or for one thread. With 0 threads, the runtime chooses.
inline Executor OnOpenMp(Parallel parallel, unsigned threads) {
  if (!parallel || threads == 1) return {};
  return [parallel, threads](size_t count, const std::function<void(size_t)>& task) {
    std::atomic<size_t> next = 0;
    auto take = [&] {
      for (size_t i; (i = next.fetch_add(1, std::memory_order_relaxed)) < count;) task(i);
    };
    parallel([](void* data) { (*static_cast<decltype(take)*>(data))(); }, &take, threads, 0);
  };
}

}  // namespace kbt::internal::head

#endif  // KBT_SAMPLER_HEAD_INTERNAL_OPENMP_H_
