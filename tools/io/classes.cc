#include "tools/io/classes.h"

#include <algorithm>
#include <cmath>
#include <optional>
#include <tuple>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "sampler/internal/status.h"

namespace kbt::io {
namespace {

using internal::Refuse;

struct Label {
  size_t line;
  std::string_view text;
};

// Class 1 sorts higher.
auto OrderOf(std::string_view label) {
  constexpr std::string_view kYes[] = {"true", "yes", "y", "t", "on", "pos", "positive", "+"};
  std::string word = absl::AsciiStrToLower(label);
  return std::tuple(ParseNumber(label).value_or(0), std::ranges::count(kYes, word), word);
}

absl::StatusOr<Classes> Classify(const std::vector<Label>& labels) {
  Classes classes;
  std::vector<Label> seen;
  for (const Label& label : labels) {
    if (label.text.empty() || std::isnan(ParseNumber(label.text).value_or(0))) {
      return Refuse("line ", label.line, ": the label is empty");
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
  if (OrderOf(seen[0].text) > OrderOf(seen[1].text)) {
    std::swap(seen[0], seen[1]);
    for (uint8_t& label : classes.labels) label ^= 1;
  }
  classes.names = {std::string(seen[0].text), std::string(seen[1].text)};
  return classes;
}

}  // namespace

bool IsSameLabel(std::string_view a, std::string_view b) {
  if (absl::EqualsIgnoreCase(a, b)) return true;
  const std::optional<double> number = ParseNumber(a);
  return number && number == ParseNumber(b);
}

absl::StatusOr<Classes> ReadClasses(const Table& table, size_t column) {
  std::vector<Label> labels(table.rows());
  for (size_t row = 0; row < table.rows(); ++row)
    labels[row] = {table.LineOf(row), table.Cell(row, column)};
  return Classify(labels);
}

absl::StatusOr<Classes> ParseClasses(std::string text, size_t expected) {
  KBT_ASSIGN_OR_RETURN(text, CleanText(std::move(text)));
  KBT_ASSIGN_OR_RETURN(const std::vector<Line> lines, SplitCells(text));
  std::vector<Label> labels;
  for (const Line& line : lines) {
    for (const std::string_view cell : line.cells) labels.push_back({line.number, cell});
  }
  const auto is_first = [&](const Label& label) { return IsSameLabel(label.text, labels[0].text); };
  if (labels.size() == expected + 1 && !ParseNumber(labels[0].text) &&
      std::ranges::count_if(labels, is_first) == 1) {
    labels.erase(labels.begin());
  }
  return Classify(labels);
}

}  // namespace kbt::io
