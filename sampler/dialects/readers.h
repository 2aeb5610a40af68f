// For each dialect, its defaults, and a function that changes what a request names. Errors are left
// in the request. The defaults are those of release 0.1, since seeds depend on them.

#ifndef KBT_SAMPLER_DIALECTS_READERS_H_
#define KBT_SAMPLER_DIALECTS_READERS_H_

#include "sampler/dialects/request.h"
#include "sampler/options.h"

namespace kbt::internal {

Options TransformersDefaults();
Options LlamaCppDefaults();
Options VllmDefaults();

void ReadKbt(Request& request, Options& o);
void ReadOpenAi(Request& request, Options& o);
void ReadTransformers(Request& request, Options& o);
void ReadLlamaCpp(Request& request, Options& o);
void ReadVllm(Request& request, Options& o);

// What any request may add: the options that describe a row or a run, and a "kbt" object.
void ReadAdditions(Request& request, Options& o);

// Call it first. It refuses a request that names the key.
void ReadWatermarkKey(Request& request, bool is_own_dialect, Options& o);

void ReadReasoning(Request& request, Options& o);  // llama.cpp's keys.

// Turns llama.cpp's breakers, which are text, into sequences.
void ReadBreakers(Request& request, Options& o);

// Reads transformers' eos_token_id, which is one id or a list.
bool ReadEosTokenId(Request& request, std::vector<Token>& ids);

}  // namespace kbt::internal

#endif  // KBT_SAMPLER_DIALECTS_READERS_H_
