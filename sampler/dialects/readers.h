// For each dialect, its defaults, and a function that changes what a request names. Errors are left
// in the request.

#ifndef KBT_SAMPLER_DIALECTS_READERS_H_
#define KBT_SAMPLER_DIALECTS_READERS_H_

#include "sampler/dialects/request.h"
#include "sampler/options.h"

namespace kbt::internal {

Options TransformersDefaults();
Options LlamaCppDefaults();
Options VllmDefaults();
Options LlamaCppPythonDefaults();
Options SglangDefaults();

void ReadOpenAi(Request& request, Options& o);
void ReadTransformers(Request& request, Options& o);
void ReadLlamaCpp(Request& request, Options& o);
void ReadVllm(Request& request, Options& o);
void ReadLlamaCppPython(Request& request, Options& o);
void ReadSglang(Request& request, Options& o);

// A least length, which holds back `stop_token_ids` and the model's ends.
void ReadMinTokens(Request& request, std::string_view key, Options& o);

void ReadReasoning(Request& request, Options& o);  // llama.cpp's keys.
void ReadOpening(Request& request, Options& o);    // Once the tags are settled, whoever gave them.

// Turns llama.cpp's breakers, which are text, into sets.
void ReadBreakers(Request& request, Options& o);

}  // namespace kbt::internal

#endif  // KBT_SAMPLER_DIALECTS_READERS_H_
