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

// In any ASCII case; "1", "+1" and "1.0" are the same too.
bool IsSameLabel(std::string_view a, std::string_view b);

struct Label {
  size_t line;
  std::string text;
};

absl::StatusOr<Classes> Classify(const std::vector<Label>& labels);
absl::StatusOr<Classes> ReadClasses(const Table& table, size_t column);

}  // namespace kbt::io

#endif  // KBT_TOOLS_CLI_IO_CLASSES_H_
