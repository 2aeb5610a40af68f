#include "tools/io/table.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/strip.h"
#include "sampler/internal/status.h"

namespace kbt::io {
namespace {

using internal::Refuse;

bool IsNumber(std::string_view cell) { return ParseNumber(cell).has_value(); }

// Not a spreadsheet's "#N/A".
bool IsComment(const Line& line) {
  return !line.cells.empty() && (line.cells[0] == "#" || line.cells[0].starts_with("# "));
}

// "O.5" and "1.2.3" are mistyped numbers, not names; "x1" and "2nd try" are names.
bool LooksNumeric(std::string_view cell) {
  const auto digits = std::ranges::count_if(cell, absl::ascii_isdigit);
  return IsNumber(cell) ||
         (digits > 0 && digits >= std::ranges::count_if(cell, absl::ascii_isalpha) &&
          (!absl::ascii_isalpha(cell[0]) || absl::StrContains(cell, '.')));
}

// A title may hold a year, but it starts with a word and is not as wide as the table.
bool IsTitle(const Line& line, size_t width) {
  const auto filled =
      static_cast<size_t>(std::ranges::count_if(line.cells, [](auto c) { return !c.empty(); }));
  const auto numbers = static_cast<size_t>(std::ranges::count_if(line.cells, IsNumber));
  const auto first = std::ranges::find_if_not(line.cells, &std::string_view::empty);
  return filled != width && first != line.cells.end() && !LooksNumeric(*first) &&
         2 * numbers <= filled;
}

// As "1,234" could be a thousand and more.
bool CouldBeGrouped(std::string_view cell) {
  cell.remove_prefix(cell.starts_with('-') || cell.starts_with('+') ? 1 : 0);
  const size_t at = cell.find(',');
  return at >= 1 && at <= 3 && cell.size() == at + 4 && cell[0] != '0';
}

}  // namespace

std::optional<double> ParseNumber(std::string_view cell) {
  double value = 0;
  const bool parsed = absl::StrContains(cell, ',')
                          ? absl::SimpleAtod(absl::StrReplaceAll(cell, {{",", "."}}), &value)
                          : absl::SimpleAtod(cell, &value);
  const bool overflowed = std::isinf(value) && std::ranges::any_of(cell, absl::ascii_isdigit);
  return parsed && !overflowed ? std::optional(value) : std::nullopt;
}

absl::StatusOr<Table> Table::Parse(std::string text) {
  Table table;
  KBT_ASSIGN_OR_RETURN(text, CleanText(std::move(text)));
  table.text_ = std::make_unique<const std::string>(std::move(text));
  const std::string_view clean = *table.text_;
  KBT_ASSIGN_OR_RETURN(table.lines_,
                       IsPythonList(clean) ? SplitPythonList(clean) : SplitCells(clean));
  KBT_RETURN_IF_ERROR(table.FindRows());
  KBT_RETURN_IF_ERROR(table.CheckDecimalMark());
  return table;
}

absl::Status Table::FindRows() {
  if (lines_.empty()) return Refuse("there are no rows");
  const size_t usual_width = lines_[lines_.size() - (lines_.size() + 2) / 3].cells.size();
  const auto is_data = [&](const Line& line) {
    return !IsComment(line) && !IsTitle(line, usual_width) &&
           std::ranges::any_of(line.cells, LooksNumeric);
  };
  const auto first = std::ranges::find_if(lines_, is_data);
  if (first == lines_.end()) {
    if (lines_.back().cells.empty())
      return Refuse("line ", lines_.back().number, ": the row is empty");
    return Refuse("there are no rows of numbers; line ", lines_.back().number, " has ",
                  Quote(lines_.back().cells[0]));
  }
  const size_t width = first->cells.size();
  for (auto line = lines_.begin(); line != first; ++line) {
    const bool is_header = line + 1 == first && line->cells.size() == width &&
                           (width == 1 || !line->cells.back().empty());
    if (!is_header) {
      notes_.push_back(absl::StrCat("line ", line->number, " is taken as a title"));
      continue;
    }
    for (const std::string_view cell : line->cells) {
      header_.push_back(absl::StrReplaceAll(cell, {{"\"\"", "\""}}));
    }
    if (header_[0].starts_with("# ")) header_[0].erase(0, 2);  // As numpy.savetxt writes it.
  }
  lines_.erase(lines_.begin(), first);

  for (const Line& line : lines_) {
    if (line.cells.size() == width) continue;
    return Refuse("line ", line.number, " has ", line.cells.size(), " cells, but line ", LineOf(0),
                  " has ", width);
  }
  // pandas and R save row names in a first column with no name.
  if (width > 1 && !header_.empty() && header_[0].empty()) {
    notes_.emplace_back("the first column has no name, and is taken as row names");
    header_.erase(header_.begin());
    for (Line& line : lines_) line.cells.erase(line.cells.begin());
  }
  return absl::OkStatus();
}

// ParseNumber takes a comma or a point for the decimal mark. That is safe unless the other marks
// thousands, or might.
absl::Status Table::CheckDecimalMark() const {
  std::string comma;
  std::string point;
  bool surely_decimal = false;
  for (size_t row = 0; row < rows(); ++row) {
    for (size_t column = 0; column < columns(); ++column) {
      const std::string_view cell = Cell(row, column);
      const bool has_comma = absl::StrContains(cell, ',');
      std::string& example = has_comma ? comma : point;
      if (!has_comma && (!point.empty() || !absl::StrContains(cell, '.'))) continue;
      if (!IsNumber(cell)) continue;
      surely_decimal = surely_decimal || (has_comma && !CouldBeGrouped(cell));
      if (example.empty()) example = absl::StrCat(Place(row, column), " has ", Quote(cell));
    }
  }
  if (comma.empty()) return absl::OkStatus();
  if (!point.empty())
    return Refuse(comma, " but ", point, "; use one decimal mark, and none for thousands");
  if (surely_decimal || absl::StrContains(*text_, ';')) return absl::OkStatus();
  return Refuse(comma,
                ", whose comma could mark decimals or thousands; use a decimal point, or "
                "semicolons between cells");
}

absl::StatusOr<double> Table::Number(size_t row, size_t column) const {
  const std::string_view cell = Cell(row, column);
  if (const std::optional<double> value = ParseNumber(cell)) return *value;
  if (cell.empty()) return Refuse(Place(row, column), " is empty");
  return Refuse(Place(row, column), ": ", Quote(cell), " is not a number",
                cell == "..." ? "; the row was shortened in print" : "");
}

std::string Table::Place(size_t row, size_t column) const {
  return absl::StrCat("line ", LineOf(row), ", column ",
                      header_.empty() ? absl::StrCat(column + 1) : Quote(header_[column]));
}

}  // namespace kbt::io
