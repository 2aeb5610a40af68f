// Splits text, as people and spreadsheets save it, into lines of cells.

#ifndef KBT_TOOLS_CLI_IO_CELLS_H_
#define KBT_TOOLS_CLI_IO_CELLS_H_

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"

namespace kbt::io {

struct Line {
  size_t number;                        // From 1, as an editor counts.
  std::vector<std::string_view> cells;  // Without their quotes, and trimmed.
};

// Drops a byte-order mark, and makes line ends, minus signs and spaces plain. Refuses binary data.
absl::StatusOr<std::string> CleanText(std::string text);

// The delimiter is a tab, a semicolon, a comma or spaces: the first of them that most of the last
// lines have. Empty lines are left out. In Python's way of
// printing arrays, each innermost [...] is a line, however it is wrapped. The cells point into
// `text`.
//
// Among words and phrases, a line with no number may be data too. A space is part of a phrase.
enum class Cells : uint8_t { kNumbers, kWords, kPhrases };
absl::StatusOr<std::vector<Line>> SplitCells(std::string_view text, Cells kind = Cells::kNumbers);

// A cell in quotes, shortened if need be, for an error message.
std::string Quote(std::string_view cell);

}  // namespace kbt::io

#endif  // KBT_TOOLS_CLI_IO_CELLS_H_
