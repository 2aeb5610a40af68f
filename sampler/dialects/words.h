// Text in place of ids, in kbt's own options.

#ifndef KBT_SAMPLER_DIALECTS_WORDS_H_
#define KBT_SAMPLER_DIALECTS_WORDS_H_

#include <string>
#include <vector>

#include "absl/status/status.h"
#include "sampler/dialects.h"
#include "sampler/internal/base/json.h"

namespace kbt::internal {

// Of an object in kbt's dialect.
std::vector<std::string> WordsIn(const Json& own);

// Turns them into ids, in a request or in defaults: under "kbt" and "kbt_overrides", and in kbt's
// dialect at the top level too. It leaves alone what is not text, for a Layer to judge.
absl::Status ResolveWords(Json& object, bool is_own_dialect, const Vocabulary& vocabulary);

}  // namespace kbt::internal

#endif  // KBT_SAMPLER_DIALECTS_WORDS_H_
