// What each sampler of a chain, each *link*, was made with. llama.h cannot ask a sampler that, so
// this library hides the constructors and takes notes.

#ifndef KBT_SAMPLER_LLAMA_PRELOAD_LINKS_H_
#define KBT_SAMPLER_LLAMA_PRELOAD_LINKS_H_

#include <optional>
#include <set>
#include <span>
#include <string>

#include "sampler/llama/preload/llama_api.h"

namespace kbt::preload {

bool Acts(const llama_sampler* link);  // False if its settings switch it off.

// Whether it is one of llama.cpp's samplers that choose the token, and so end a chain.
bool Chooses(const llama_sampler* link);

// The server request that these links stand for, if there is one. The last must choose.
std::optional<std::string> RequestOf(std::span<llama_sampler* const> links);

enum class Kind : uint8_t { kUnknown, kBias, kPenalty, kStage };
Kind KindOf(const llama_sampler* link);
size_t CountStages(std::span<llama_sampler* const> links);  // One that is named twice counts once.
bool SetsAnyOf(const llama_sampler* link, const std::set<std::string>& options);  // By kbt's names.

void Forget(const llama_sampler* link);

// Finds out how this llama.cpp's constructors take their arguments, and tries them. Call it first.
// Returns the name of one that is not as kbt knows it, or nothing.
std::string Misfit();

}  // namespace kbt::preload

#endif  // KBT_SAMPLER_LLAMA_PRELOAD_LINKS_H_
