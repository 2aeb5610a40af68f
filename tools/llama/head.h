// `kbt-llama --head`: puts kbt's head into each of the program's graphs, and computes a row that
// was left out for whoever asks for it.

#ifndef KBT_TOOLS_LLAMA_HEAD_H_
#define KBT_TOOLS_LLAMA_HEAD_H_

#include <cstdint>

namespace kbt::preload {

// While one lives, this thread's requests for a deferred row get it as it is, and it is noted here.
struct TakesDeferredRows {
  TakesDeferredRows() { current = this; }
  TakesDeferredRows(const TakesDeferredRows&) = delete;
  ~TakesDeferredRows() { current = nullptr; }

  static inline thread_local TakesDeferredRows* current = nullptr;
  float* row = nullptr;
  int32_t threads = 1;
};

// Call it when a model is freed, since another may get its addresses.
void RetireHead();

}  // namespace kbt::preload

#endif  // KBT_TOOLS_LLAMA_HEAD_H_
