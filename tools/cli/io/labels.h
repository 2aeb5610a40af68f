// A file with a label for each row of logits: a token id, or the name of a class.

#ifndef KBT_TOOLS_CLI_IO_LABELS_H_
#define KBT_TOOLS_CLI_IO_LABELS_H_

#include <cstddef>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "sampler/logits.h"
#include "tools/cli/io/classes.h"

namespace kbt::io {

struct Labels {
  // Text or .npy. Knowing how many labels are `expected` tells them from a title, a header and row
  // names. Any other number of them is an error.
  static absl::StatusOr<Labels> FromFile(const std::string& path, size_t expected);
  static absl::StatusOr<Labels> FromText(std::string text, size_t expected);

  absl::StatusOr<std::vector<Token>> AsIds() const;

  std::vector<Label> all;
  std::vector<std::string> notes;  // On what was left out.
};

}  // namespace kbt::io

#endif  // KBT_TOOLS_CLI_IO_LABELS_H_
