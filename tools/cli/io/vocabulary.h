#ifndef KBT_TOOLS_CLI_IO_VOCABULARY_H_
#define KBT_TOOLS_CLI_IO_VOCABULARY_H_

#include <string_view>

#include "absl/status/statusor.h"
#include "sampler/dialects.h"

namespace kbt::io {

// The text of each token, from a Hugging Face tokenizer.json or vocab.json. An id that the file
// leaves out has no text.
absl::StatusOr<Vocabulary> ParseVocabulary(std::string_view json);

}  // namespace kbt::io

#endif  // KBT_TOOLS_CLI_IO_VOCABULARY_H_
