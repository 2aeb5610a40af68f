#include "tools/cli/io/classes.h"

#include <algorithm>
#include <optional>

#include "absl/strings/match.h"
#include "sampler/internal/base/status.h"
#include "sampler/two_token/internal/as_given.h"

namespace kbt::io {

using internal::Refuse;

absl::StatusOr<Classes> Classify(const std::vector<Label>& labels) {
  Classes classes;
  std::vector<Label> seen;
  for (const Label& label : labels) {
    if (IsMissing(label.text) && !absl::EqualsIgnoreCase(label.text, "none")) {
      return Refuse("line ", label.line, ": the label is empty or missing");
    }
    const auto same =
        std::ranges::find_if(seen, [&](const Label& s) { return IsSameLabel(s.text, label.text); });
    classes.labels.push_back(static_cast<uint8_t>(same - seen.begin()));
    if (same != seen.end()) continue;
    if (seen.size() == 2) {
      return Refuse("line ", label.line, ": ", Quote(label.text), " is a third class, after ",
                    Quote(seen[0].text), " on line ", seen[0].line, " and ", Quote(seen[1].text),
                    " on line ", seen[1].line);
    }
    seen.push_back(label);
  }
  if (seen.empty()) return Refuse("there are no labels");
  if (seen.size() == 1) {
    return Refuse("lines ", labels.front().line, " to ", labels.back().line,
                  " have only one class, ", Quote(seen[0].text), "; two are needed");
  }
  classes.names = {std::string(seen[0].text), std::string(seen[1].text)};
  const auto& [a, b] = classes.names;
  const double lead = ParseNumber(a).value_or(0) - ParseNumber(b).value_or(0);
  const bool first_is_positive = lead != 0 ? lead > 0 : internal::IsPositiveWord(a, b);
  if (first_is_positive) KBT_RETURN_IF_ERROR(classes.MakePositive(seen[0].text));
  return classes;
}

absl::Status Classes::MakePositive(std::string_view name) {
  if (IsSameLabel(name, names[1])) return absl::OkStatus();
  if (!IsSameLabel(name, names[0]))
    return Refuse(Quote(name), " is neither ", Quote(names[0]), " nor ", Quote(names[1]));
  std::swap(names[0], names[1]);
  for (uint8_t& label : labels) label ^= 1;
  return absl::OkStatus();
}

std::vector<Label> LabelsOf(const Table& table, std::optional<size_t> column) {
  std::vector<Label> labels;
  for (size_t row = 0; row < table.rows(); ++row) {
    for (size_t i = column.value_or(0); i <= column.value_or(table.columns() - 1); ++i)
      labels.push_back({table.LineOf(row), table.Cell(row, i)});
  }
  return labels;
}

}  // namespace kbt::io
