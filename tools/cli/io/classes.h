// Two classes, from labels as people write them: 0/1, -1/+1, true/false, yes/no or any two words.

#ifndef KBT_TOOLS_CLI_IO_CLASSES_H_
#define KBT_TOOLS_CLI_IO_CLASSES_H_

#include <array>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "tools/cli/io/table.h"

namespace kbt::io {

// Class 1 is the higher number, the word for yes, the word that the other negates ("correct"), or
// else the later word in the alphabet.
struct Classes {
  std::array<std::string, 2> names;
  std::vector<uint8_t> labels;

  absl::Status MakePositive(std::string_view name);
};

struct Label {
  size_t line;
  std::string text;
};

// Those in one column, or else every cell in reading order.
std::vector<Label> LabelsOf(const Table& table, std::optional<size_t> column = {});

absl::StatusOr<Classes> Classify(const std::vector<Label>& labels);

}  // namespace kbt::io

#endif  // KBT_TOOLS_CLI_IO_CLASSES_H_
