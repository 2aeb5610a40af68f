// One function for each dialect. Errors are left in the request.

#ifndef KBT_SAMPLER_INTERNAL_DIALECTS_READERS_H_
#define KBT_SAMPLER_INTERNAL_DIALECTS_READERS_H_

#include "sampler/internal/dialects/request.h"
#include "sampler/options.h"

namespace kbt::internal {

Options ReadKbt(Request& request);
Options ReadOpenAi(Request& request);
Options ReadTransformers(Request& request);
Options ReadLlamaCpp(Request& request);
Options ReadVllm(Request& request);

}  // namespace kbt::internal

#endif  // KBT_SAMPLER_INTERNAL_DIALECTS_READERS_H_
