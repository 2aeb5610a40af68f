// kbt's sampler for one request, and how it meets the program's grammar.

#ifndef KBT_TOOLS_LLAMA_SLOT_H_
#define KBT_TOOLS_LLAMA_SLOT_H_

#include "kbt_llama.h"

namespace kbt::preload {

// Null if kbt cannot honour the request, and kbt_last_error() says why.
llama_sampler* MakeSlot(const kbt_llama::Vocab& vocab, const char* request);

// Whether the program has the calls, in libllama-common, that let kbt apply a grammar first.
bool SeesWholeDraws();

}  // namespace kbt::preload

#endif  // KBT_TOOLS_LLAMA_SLOT_H_
