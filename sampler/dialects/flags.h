// Options as flags, for the command, the bindings and the manual.

#ifndef KBT_SAMPLER_DIALECTS_FLAGS_H_
#define KBT_SAMPLER_DIALECTS_FLAGS_H_

#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "sampler/dialects.h"
#include "sampler/options.h"

namespace kbt::internal {

struct OptionInfo {
  std::string_view name;
  std::string_view form;  // What SetOption takes: "NUMBER", "BOOL", "ID,ID,...".
  std::string range;      // Empty if there is none to state.
  std::string default_value;
  std::string_view help;
};
std::vector<OptionInfo> DescribeOptions();

// Sets one field from text as typed in a flag: "0.8", "1,2,3", "5=-1,7=-inf", or its JSON.
// Fields depend on each other, so ranges are left to Validate.
absl::Status SetOption(Options& options, std::string_view name, std::string_view text);

// Tells a least length which tokens end a turn, and a reasoning budget also which split a
// character.
void FitToVocabulary(const Vocabulary& vocabulary, Options& options);

}  // namespace kbt::internal

#endif  // KBT_SAMPLER_DIALECTS_FLAGS_H_
