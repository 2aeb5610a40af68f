// What the requests to one model share.

#ifndef KBT_SAMPLER_LLAMA_PRELOAD_MODEL_H_
#define KBT_SAMPLER_LLAMA_PRELOAD_MODEL_H_

#include <memory>
#include <set>
#include <string>

#include "absl/status/statusor.h"
#include "sampler/dialects.h"
#include "sampler/llama/preload/prefixes.h"

namespace kbt::preload {

struct Model {
  Vocabulary vocabulary;
  Prefixes prefixes;
  Token end = 0;  // For a text that has failed.
  // The operator's options, as ReadRequest takes them. A draft model need not fit them.
  absl::StatusOr<std::string> defaults;
  std::set<std::string> overridden;  // Their names.
};

// A chain does not know its model, but the program asks for the model's vocabulary just before it
// makes a chain. If the operator's options do not fit the first model, the program stops.
absl::StatusOr<std::shared_ptr<const Model>> LatestModel();

}  // namespace kbt::preload

#endif  // KBT_SAMPLER_LLAMA_PRELOAD_MODEL_H_
