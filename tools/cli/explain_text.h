// `kbt explain` in a terminal.

#ifndef KBT_TOOLS_CLI_EXPLAIN_TEXT_H_
#define KBT_TOOLS_CLI_EXPLAIN_TEXT_H_

#include <string>
#include <vector>

#include "tools/cli/portrait.h"

namespace kbt::cli {

// One row, with its states side by side.
std::string DescribeRow(const Portrait& portrait, const std::vector<Portrait::State>& states);

// Many rows: a line for each, and then what they come to.
class Summary {
 public:
  std::string Add(const Portrait& portrait, const std::vector<Portrait::State>& states);
  std::string Finish();

 private:
  size_t rows_ = 0;
  std::vector<double> entropy_sums_;  // For each temperature shown.
  std::vector<double> melting_points_;
  size_t molten_ = 0;
  std::vector<Cut> cut_sums_;
};

}  // namespace kbt::cli

#endif  // KBT_TOOLS_CLI_EXPLAIN_TEXT_H_
