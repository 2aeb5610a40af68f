// All that depends on libllama-common, whose names are no part of llama.h and may change.

#ifndef KBT_SAMPLER_LLAMA_PRELOAD_COMMON_H_
#define KBT_SAMPLER_LLAMA_PRELOAD_COMMON_H_

#include <string_view>

#include "sampler/llama/preload/llama_api.h"

namespace kbt::preload {

// Logs what this program lacks, and what kbt does instead.
void ReportMissingNames();

// Throws to the server, which answers the request with this, or else stops the program.
void RefuseChain(llama_sampler* chain, std::string_view why);

bool IsReasoningBudget(const llama_sampler* sampler);

}  // namespace kbt::preload

#endif  // KBT_SAMPLER_LLAMA_PRELOAD_COMMON_H_
