// kbt's sampler for one request, and how it meets the program's grammar.

#ifndef KBT_SAMPLER_LLAMA_PRELOAD_SLOT_H_
#define KBT_SAMPLER_LLAMA_PRELOAD_SLOT_H_

#include "kbt_llama.h"

namespace kbt::preload {

// A call of common_sampler_sample in which kbt is the whole chain. Within one, the grammar and a
// deferred row only make themselves known.
struct WholeDraw {
  WholeDraw() { current = this; }
  WholeDraw(const WholeDraw&) = delete;
  ~WholeDraw() { current = nullptr; }

  static inline thread_local WholeDraw* current = nullptr;
  llama_sampler* grammar = nullptr;
  float* deferred = nullptr;
  int32_t threads = 1;  // Those that llama.cpp computes on.
};

// Null if kbt cannot honour the request, and kbt_last_error() says why.
llama_sampler* MakeSlot(const kbt_llama::Vocab& vocab, const char* request, const char* overrides);

// Whether the program has the calls, in libllama-common, that let kbt apply a grammar first.
bool SeesWholeDraws();

}  // namespace kbt::preload

#endif  // KBT_SAMPLER_LLAMA_PRELOAD_SLOT_H_
