#include "tools/cli/io/table.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <span>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_replace.h"
#include "sampler/internal/base/json.h"
#include "sampler/internal/base/status.h"
#include "tools/cli/io/files.h"

namespace kbt::io {
namespace {

using internal::Refuse;

bool IsNumber(std::string_view cell) { return ParseNumber(cell).has_value(); }

// Not a spreadsheet's "#N/A".
bool IsComment(const Line& line) {
  return !line.cells.empty() && (line.cells[0] == "#" || line.cells[0].starts_with("# "));
}

// "1O.5" and "1.2.3" are mistyped numbers, not names; "x1" and "2nd try" are names.
bool LooksNumeric(std::string_view cell) {
  const auto digits = std::ranges::count_if(cell, absl::ascii_isdigit);
  return IsNumber(cell) ||
         (digits > 0 && digits >= std::ranges::count_if(cell, absl::ascii_isalpha) &&
          !absl::ascii_isalpha(cell[0]));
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

bool CouldBeHeader(const Line& line, size_t width) {
  return line.cells.size() == width && !line.cells.back().empty() && line.cells[0] != "#" &&
         std::ranges::none_of(line.cells, IsNumber);
}

bool CountsUp(std::span<const std::string_view> cells, size_t from) {
  return std::ranges::all_of(cells,
                             [&](std::string_view cell) { return cell == absl::StrCat(from++); });
}

bool EndsInALabel(const Line& line, const std::vector<Line>& lines) {
  const auto same_end = [&](const Line& other) {
    return std::ranges::any_of(other.cells, IsNumber) &&
           absl::EqualsIgnoreCase(other.cells.back(), line.cells.back());
  };
  // The last lines are enough to show both labels, and keep the cost linear.
  return std::any_of(lines.end() - std::min<ptrdiff_t>(std::ssize(lines), 1000), lines.end(),
                     same_end);
}

// The first line that could be a row, even a spoilt one.
std::vector<Line>::const_iterator FirstRow(const std::vector<Line>& lines, size_t width) {
  bool after_header = false;
  for (auto line = lines.begin(); line != lines.end(); ++line) {
    if (line->cells.empty()) return line;
    const bool has_numbers = std::ranges::any_of(line->cells, LooksNumeric);
    if (IsComment(*line) && !after_header) continue;
    if (has_numbers && (after_header || !IsTitle(*line, width))) return line;
    const bool wide = !has_numbers && CouldBeHeader(*line, width);
    if (wide && std::ranges::any_of(line->cells, IsMissing)) return line;
    if (after_header && (!wide || EndsInALabel(*line, lines))) return line;
    after_header = wide;
  }
  return lines.end();
}

bool RowsCountUp(std::span<const Line> rows, size_t from) {
  return std::ranges::all_of(rows, [&](const Line& row) {
    return !row.cells.empty() && row.cells[0] == absl::StrCat(from++);
  });
}

absl::Status WrongCount(size_t expected, size_t found, std::string_view hint = "") {
  return Refuse("there are ", expected, " rows but ", found, " labels", hint);
}

// As "1,234" or "1.234" could be a thousand and more.
bool CouldBeGrouped(std::string_view cell) {
  cell.remove_prefix(cell.starts_with('-') || cell.starts_with('+') ? 1 : 0);
  const size_t at = cell.find_first_of(",.");
  return at >= 1 && at <= 3 && cell.size() == at + 4 && cell[0] != '0';
}

// The reply to a server's /tokenize, as a list.
absl::StatusOr<std::string> TokensIn(std::string_view json) {
  KBT_ASSIGN_OR_RETURN(internal::Document reply, internal::ParseObject(json));
  internal::Json& tokens = reply.root["tokens"];
  if (!tokens.is_array()) return Refuse(R"(this JSON object has no list named "tokens")");
  for (internal::Json& token : tokens) {
    if (token.contains("id")) token = internal::Json(token["id"]);  // It is beside its piece.
  }
  return tokens.dump();
}

}  // namespace

std::string AsSpreadsheetText(std::string_view cell) {
  const bool is_formula = !cell.empty() && absl::StrContains("=+-@", cell[0]) &&
                          !std::isfinite(ParseNumber(cell).value_or(NAN));
  return absl::StrCat(is_formula ? "'" : "", cell);
}

bool IsMissing(std::string_view cell) {
  const std::string word = absl::AsciiStrToLower(cell);
  return word.empty() || word == "nan" || word == "na" || word == "n/a" || word == "#n/a" ||
         word == "null" || word == "none" || word == "?";
}

std::optional<double> ParseNumber(std::string_view cell) {
  double value = 0;
  const bool parsed = absl::StrContains(cell, ',')
                          ? absl::SimpleAtod(absl::StrReplaceAll(cell, {{",", "."}}), &value)
                          : absl::SimpleAtod(cell, &value);
  const bool overflowed = std::isinf(value) && std::ranges::any_of(cell, absl::ascii_isdigit);
  return parsed && !overflowed ? std::optional(value) : std::nullopt;
}

bool IsSameLabel(std::string_view a, std::string_view b) {
  if (absl::EqualsIgnoreCase(a, b)) return true;
  const std::optional<double> number = ParseNumber(a);
  return number && number == ParseNumber(b);
}

absl::StatusOr<Table> Table::Split(std::string text, Cells kind) {
  Table table;
  KBT_ASSIGN_OR_RETURN(text, CleanText(std::move(text)));
  if (text.starts_with('{')) {
    KBT_ASSIGN_OR_RETURN(text, TokensIn(text));
  }
  table.text_ = std::make_unique<const std::string>(std::move(text));
  KBT_ASSIGN_OR_RETURN(table.lines_, SplitCells(*table.text_, kind));
  table.UndoubleQuotes();
  table.TrimBlankColumns();
  return table;
}

absl::StatusOr<Table> Table::Parse(std::string text, std::optional<size_t> labels) {
  if (labels) {
    const auto are_numbers = [](const Line& l) { return std::ranges::all_of(l.cells, IsNumber); };
    if (absl::StatusOr<Table> table = Parse(text);
        table.ok() && table->rows() * table->columns() == labels &&
        std::ranges::all_of(table->lines_, are_numbers)) {
      return table;
    }
    // A space is part of a label, unless that leaves too few of them.
    KBT_ASSIGN_OR_RETURN(Table table, Split(text, Cells::kPhrases));
    absl::Status found = table.FindLabels(*labels);
    if (table.rows() < *labels) {
      KBT_ASSIGN_OR_RETURN(table, Split(std::move(text), Cells::kWords));
      found = table.FindLabels(*labels);
    }
    KBT_RETURN_IF_ERROR(found);
    return table;
  }
  KBT_ASSIGN_OR_RETURN(Table table, Split(std::move(text), Cells::kNumbers));
  KBT_RETURN_IF_ERROR(table.FindRowNames());
  KBT_RETURN_IF_ERROR(table.FindRows());
  table.NoteRowNumbers();
  KBT_RETURN_IF_ERROR(table.CheckDecimalMark());
  const bool semicolons = absl::StrContains(*table.text_, ';');
  for (size_t column = 0; semicolons && column < table.columns(); ++column)
    KBT_RETURN_IF_ERROR(table.CheckThousands(column));
  return table;
}

absl::StatusOr<Table> Table::FromFile(const std::string& path, std::optional<size_t> labels) {
  KBT_ASSIGN_OR_RETURN(File file, Open(path));
  if (!IsNpy(file.get())) {
    KBT_ASSIGN_OR_RETURN(std::string text, internal::Within(ReadText(file.get()), path));
    return internal::Within(Parse(std::move(text), labels), path);
  }
  return internal::Within(FromNpy(std::move(file), labels), path);
}

absl::StatusOr<Table> Table::FromNpy(File file, std::optional<size_t> labels) {
  KBT_ASSIGN_OR_RETURN(NpyReader reader, NpyReader::Open(std::move(file)));
  if (const size_t found = reader.rows() * reader.columns(); labels && found != labels)
    return WrongCount(*labels, found);
  Table table;
  std::vector<std::string>& texts = table.other_texts_.emplace_back();
  KBT_RETURN_IF_ERROR(reader.ReadAll(table.numbers_, texts));
  const size_t width = texts.empty() ? 0 : reader.columns();
  for (size_t row = 0; row < reader.rows(); ++row) {
    const auto cells = std::span(texts).subspan(row * width, width);
    table.lines_.push_back({row + 1, {cells.begin(), cells.end()}});
  }
  return table;
}

std::string Table::Cell(size_t row, size_t column) const {
  if (numbers_.empty()) return std::string(lines_[row].cells[column]);
  char digits[32];  // The fewest that give the number back.
  return {digits, std::to_chars(digits, std::end(digits), *Number(row, column)).ptr};
}

void Table::UndoubleQuotes() {
  if (!absl::StrContains(*text_, "\"\"")) return;
  for (Line& line : lines_) {
    for (std::string_view& cell : line.cells) {
      if (!absl::StrContains(cell, "\"\"")) continue;
      cell = other_texts_.emplace_back(1, absl::StrReplaceAll(cell, {{"\"\"", "\""}})).front();
    }
  }
}

// Spreadsheets save the blank columns beside a table, and some programs end every cell with a
// delimiter.
void Table::TrimBlankColumns() {
  size_t begin = SIZE_MAX;
  size_t end = 0;
  for (const Line& line : lines_) {
    for (size_t i = 0; i < line.cells.size(); ++i) {
      if (line.cells[i].empty()) continue;
      begin = std::min(begin, i);
      end = std::max(end, i + 1);
    }
  }
  bool trailing = false;
  indented_ = begin > 0 && end > 0;
  for (Line& line : lines_) {
    trailing |= line.cells.size() > end;
    line.cells.resize(std::min(end, line.cells.size()));
    line.cells.erase(line.cells.begin(), line.cells.begin() + static_cast<ptrdiff_t>(std::min(
                                                                  begin, line.cells.size())));
  }
  if (trailing) notes_.emplace_back("an empty last column is left out");
}

// pandas and R save row names in a first column with no heading, and pandas numbers the columns
// if they have no names.
absl::Status Table::FindRowNames() {
  if (lines_.size() < 2) return absl::OkStatus();
  const size_t width = lines_.back().cells.size();
  const auto top = std::ranges::find_if(lines_, [&](const Line& line) {  // Under any title.
    return line.cells.size() > 1 && line.cells.size() + 1 >= width && !line.cells.back().empty();
  });
  if (lines_.end() - top < 2) return absl::OkStatus();
  const std::span<Line> rows(top + 1, lines_.end());
  const auto has_point = [](std::string_view cell) { return absl::StrContains(cell, '.'); };
  if (width > 2 && CountsUp(top->cells, 0) && std::ranges::any_of(rows[0].cells, has_point)) {
    return Refuse("line ", top->number,
                  " could be column numbers or a row; remove it, or start it with 0.0");
  }
  if (width == 2 && CountsUp(top->cells, 0) && std::ranges::any_of(rows[0].cells, has_point)) {
    // Whatever wrote a point in every other cell would have written this row as 0.0,1.0.
    const bool is_header = std::ranges::all_of(rows, [&](const Line& row) {
      return std::ranges::all_of(row.cells, [](std::string_view cell) {
        return IsNumber(cell) && cell.find_first_of(".ei") != cell.npos;  // Or 1e-05, or inf.
      });
    });
    notes_.push_back(
        absl::StrCat("line ", top->number,
                     is_header ? " is taken as column numbers; if it is a row, start it with 0.0"
                               : " is read as a row; remove it if it is column numbers"));
    if (is_header) lines_.erase(top);
    return absl::OkStatus();
  }
  const bool as_r_saves = top->cells.size() + 1 == width && RowsCountUp(rows, 1);
  const bool as_pandas_saves = top->cells.size() == width && top->cells[0].empty();
  const auto names = std::span(top->cells).subspan(as_pandas_saves ? 1 : 0);
  const bool numbered = as_pandas_saves && names.size() > 1 && CountsUp(names, 0);
  const bool named = (as_r_saves || as_pandas_saves) && std::ranges::none_of(names, LooksNumeric) &&
                     std::ranges::none_of(names, IsMissing) && !EndsInALabel(*top, lines_);
  if (!numbered && !named) return absl::OkStatus();
  notes_.emplace_back("the first column has no heading, and is taken as row names");
  for (auto line = top + (as_r_saves ? 1 : 0); line != lines_.end(); ++line) {
    if (!line->cells.empty()) line->cells.erase(line->cells.begin());
  }
  if (numbered) lines_.erase(top);
  return absl::OkStatus();
}

absl::Status Table::FindRows() {
  if (lines_.empty()) return Refuse("there are no rows");
  const size_t usual_width = lines_[lines_.size() - (lines_.size() + 2) / 3].cells.size();
  const auto first = FirstRow(lines_, usual_width);
  if (first == lines_.end()) {
    return Refuse("there are no rows of numbers; line ", lines_.back().number, " has ",
                  Quote(lines_.back().cells[0]));
  }
  if (first->cells.empty()) return Refuse("line ", first->number, ": the row is empty");
  const bool has_header = first != lines_.begin() && CouldBeHeader(first[-1], usual_width);
  for (auto line = lines_.cbegin(); line != first - (has_header ? 1 : 0); ++line) {
    notes_.push_back(absl::StrCat("line ", line->number, " is taken as a title"));
  }
  const Line model = has_header ? first[-1] : *first;
  const size_t width = model.cells.size();
  if (has_header) {
    header_.assign(model.cells.begin(), model.cells.end());
    if (EndsInALabel(model, lines_))
      notes_.push_back(
          absl::StrCat("line ", model.number, " is taken as a header, though it ends in a label"));
    if (header_[0].starts_with("# ")) header_[0].erase(0, 2);  // As numpy.savetxt writes it.
  }
  lines_.erase(lines_.begin(), first);

  for (const Line& line : lines_) {
    if (line.cells.size() == width) continue;
    return Refuse("line ", line.number, " has ", line.cells.size(), " cells, but line ",
                  model.number, " has ", width);
  }
  return absl::OkStatus();
}

// Leaves a line for each label.
absl::Status Table::FindLabels(size_t count) {
  const size_t above = lines_.size() - std::min(count, lines_.size());
  const std::span<Line> rows = std::span(lines_).subspan(above);
  const auto are_wide = [&](size_t width) {
    return rows.size() == count &&
           std::ranges::all_of(rows, [&](const Line& row) { return row.cells.size() == width; });
  };
  const bool is_headed =
      above > 0 && lines_[above - 1].cells.size() == 2 && lines_[above - 1].cells[0].empty();
  const bool has_names = are_wide(2) && (is_headed || RowsCountUp(rows, 0));
  if (has_names) notes_.emplace_back("the labels' first column is taken as row names");
  for (Line& line : lines_) {
    if (has_names && &line >= rows.data()) line.cells.erase(line.cells.begin());
    if (line.cells.size() > 1) std::erase(line.cells, "");
    for (std::string_view& cell : line.cells) {  // Python quotes a word with either mark.
      if (cell.size() > 1 && (cell[0] == '\'' || cell[0] == '"') && cell.back() == cell[0])
        cell = cell.substr(1, cell.size() - 2);
    }
  }
  if (has_names && is_headed) lines_[above - 1].cells.clear();

  // The labels are the last lines, or else the last cells, and all before them must be headings.
  const bool is_column = are_wide(1);
  std::vector<Line> labels;
  for (const Line& line : lines_) {
    for (const std::string_view cell : line.cells) {
      labels.push_back({line.number, {cell}});
      if (is_column) break;
    }
  }
  lines_ = std::move(labels);
  if (lines_.size() < count) return WrongCount(count, lines_.size());
  constexpr size_t kMostHeadings = 100;
  const auto first = lines_.end() - static_cast<ptrdiff_t>(count);
  for (auto line = lines_.begin(); line != first; ++line) {
    const auto is_same = [&](const Line& other) {
      return IsSameLabel(other.cells[0], line->cells[0]);
    };
    if (lines_.size() - count > (is_column ? kMostHeadings : 1) || IsNumber(line->cells[0]) ||
        std::any_of(first, lines_.end(), is_same)) {
      return WrongCount(count, lines_.size(),
                        lines_.size() == count + 1 && line->cells[0] == "0"
                            ? "; the first 0 could be a label or pandas' name for the column, so "
                              "remove it or give the column a name"
                        : !is_column && lines_.size() >= 2 * count && lines_.back().number > 1
                            ? "; save only the column of labels"
                            : "");
    }
    notes_.push_back(absl::StrCat("line ", line->number, " of the labels is taken as a heading"));
  }
  lines_.erase(lines_.begin(), first);
  return absl::OkStatus();
}

// Without its empty heading, pandas' index cannot be told from data.
void Table::NoteRowNumbers() {
  if (rows() < 3 || columns() < 2) return;
  if (!header_.empty() && header_[0] != "Unnamed: 0" && header_[0] != "index") return;
  for (size_t row = 0; row < rows(); ++row) {
    if (Cell(row, 0) != absl::StrCat(row)) return;
  }
  notes_.emplace_back(
      "the first column counts the rows from 0, but is read as data; remove it if it is an index");
}

// ParseNumber takes a comma or a point for the decimal mark. That is safe unless the other marks
// thousands, or might.
absl::Status Table::CheckDecimalMark() const {
  std::string comma;
  std::string point;
  bool surely_decimal = false;
  for (size_t row = 0; row < rows(); ++row) {
    for (size_t column = 0; column < columns(); ++column) {
      const std::string_view cell = lines_[row].cells[column];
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

// Between semicolons either mark may be for thousands. Beside 950, a column of 1.200 and 2.100
// suggests that it is.
absl::Status Table::CheckThousands(size_t column) const {
  std::optional<size_t> grouped;
  bool hundreds = false;
  for (size_t row = 0; row < rows(); ++row) {
    const std::string_view cell = lines_[row].cells[column];
    const bool marked = cell.find_first_of(",.") != cell.npos;
    if (marked && !(CouldBeGrouped(cell) && IsNumber(cell))) return absl::OkStatus();
    if (marked) grouped = grouped.value_or(row);
    hundreds =
        hundreds || (!marked && cell.size() == 3 && std::ranges::all_of(cell, absl::ascii_isdigit));
  }
  if (!grouped || !hundreds) return absl::OkStatus();
  return Refuse(Place(*grouped, column), " has ", Quote(Cell(*grouped, column)),
                ", whose mark could be for decimals or thousands; use none for thousands");
}

absl::StatusOr<double> Table::Number(size_t row, size_t column) const {
  if (!numbers_.empty()) return numbers_[row * columns() + column];
  const std::string_view cell = lines_[row].cells[column];
  if (const std::optional<double> value = ParseNumber(cell)) return *value;
  if (cell.empty()) return Refuse(Place(row, column), " is empty");
  return Refuse(Place(row, column), ": ", Quote(cell), " is not a number",
                cell == "..." ? "; the row was shortened in print" : "");
}

absl::StatusOr<std::vector<double>> Table::Matrix(const std::vector<size_t>& columns) const {
  std::vector<double> values;
  values.reserve(rows() * columns.size());
  for (size_t row = 0; row < rows(); ++row) {
    for (const size_t column : columns) {
      const std::string_view cell = numbers_.empty() ? lines_[row].cells[column] : "";
      const auto is = [&](std::string_view word) { return absl::EqualsIgnoreCase(cell, word); };
      const bool is_true = is("true") || is("yes") || is("y");
      const bool is_flag = is_true || is("false") || is("no") || is("n");
      KBT_ASSIGN_OR_RETURN(values.emplace_back(),
                           is_flag ? absl::StatusOr<double>(is_true ? 1 : 0) : Number(row, column));
      if (!std::isfinite(values.back()))
        return Refuse(Place(row, column), ": ", Quote(Cell(row, column)), " is not finite");
    }
  }
  return values;
}

absl::StatusOr<size_t> Table::ColumnNamed(std::string_view name) const {
  for (const bool exactly : {true, false}) {
    const auto matches = [&](const std::string& heading) {
      return exactly ? heading == name || heading == AsSpreadsheetText(name)
                     : absl::EqualsIgnoreCase(heading, name);
    };
    const auto count = std::ranges::count_if(header_, matches);
    if (count > 1) return Refuse("the table has ", count, " columns named ", Quote(name));
    if (count == 1) return std::ranges::find_if(header_, matches) - header_.begin();
  }
  return Refuse("the table has no column named ", Quote(name));
}

std::string Table::Place(size_t row, size_t column) const {
  return absl::StrCat("line ", LineOf(row), ", column ",
                      header_.empty() ? absl::StrCat(column + 1) : Quote(header_[column]));
}

}  // namespace kbt::io
