// `kbt explain` in a terminal.

#ifndef KBT_TOOLS_CLI_EXPLAIN_TEXT_H_
#define KBT_TOOLS_CLI_EXPLAIN_TEXT_H_

#include <string>
#include <vector>

#include "sampler/study/portrait.h"
#include "tools/cli/terminal.h"

namespace kbt::cli {

using study::kQuantities;
using study::Portrait;
using study::Quantity;
using study::RowState;

// One row, with its states side by side.
std::string DescribeRow(const Portrait& portrait, const std::vector<RowState>& states);

// The report of a study with one setting.
std::string DescribeText(const Json& report);

// Many rows: a line for each, and then what they come to.
class Summary {
 public:
  std::string Add(const Portrait& portrait, const std::vector<RowState>& states);
  std::string Finish();

 private:
  // Over the rows, at one of the temperatures shown.
  struct Sums {
    std::string heading;
    double entropy_before_cut = 0;
    double entropy_after_cut = 0;
    size_t molten = 0;
    std::vector<Cut> cuts;
  };

  size_t rows_ = 0;
  std::vector<Sums> sums_;
  std::vector<double> melting_points_;
};

}  // namespace kbt::cli

#endif  // KBT_TOOLS_CLI_EXPLAIN_TEXT_H_
