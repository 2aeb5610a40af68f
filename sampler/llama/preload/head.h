// `kbt-llama --head`: puts kbt's head into the program's graphs while that gains, and computes a
// row that was skipped for whoever asks for it.

#ifndef KBT_SAMPLER_LLAMA_PRELOAD_HEAD_H_
#define KBT_SAMPLER_LLAMA_PRELOAD_HEAD_H_

#include <chrono>
#include <cstdint>

#include "absl/status/status.h"
#include "sampler/logits.h"

namespace kbt::preload {

// Lives while kbt works on a row of this thread's latest step, to charge the head for the time.
class HeadWork {
 public:
  HeadWork() = default;
  HeadWork(const HeadWork&) = delete;
  ~HeadWork();

 private:
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
};

// `row` is llama.cpp's own, which may be written.
absl::Status FillIfSkipped(Logits row, int32_t threads);

// Call it when a model is freed, since another may get its addresses.
void RetireHead();

}  // namespace kbt::preload

#endif  // KBT_SAMPLER_LLAMA_PRELOAD_HEAD_H_
