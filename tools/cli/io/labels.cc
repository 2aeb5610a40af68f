#include "tools/cli/io/labels.h"

#include <algorithm>
#include <optional>
#include <span>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_split.h"
#include "sampler/internal/base/status.h"
#include "tools/cli/io/npy.h"
#include "tools/cli/io/rows.h"

namespace kbt::io {
namespace {

using internal::Refuse;

struct LabelLine {
  size_t number;
  bool starts_empty;  // As pandas' header does, above the index.
  std::vector<std::string_view> cells;
};

std::string_view Unquote(std::string_view text) {
  text = absl::StripAsciiWhitespace(text);
  const bool quoted =
      text.size() > 1 && (text[0] == '"' || text[0] == '\'') && text.back() == text[0];
  return quoted ? text.substr(1, text.size() - 2) : text;
}

std::vector<LabelLine> SplitLabels(std::string_view text, std::string_view separators) {
  std::vector<LabelLine> lines;
  size_t number = 0;
  for (const std::string_view line : absl::StrSplit(text, '\n')) {
    ++number;
    std::vector<std::string_view> cells =
        absl::StrSplit(line, absl::ByAnyChar(separators), absl::SkipWhitespace());
    std::ranges::transform(cells, cells.begin(), Unquote);
    if (cells.empty()) continue;
    lines.push_back(
        {number, line.find_first_of(",;\t") == 0 || cells[0].empty(), std::move(cells)});
  }
  return lines;
}

std::vector<Label> Flatten(std::span<const LabelLine> lines) {
  std::vector<Label> labels;
  for (const LabelLine& line : lines) {
    for (const std::string_view cell : line.cells)
      labels.push_back({line.number, std::string(cell)});
  }
  return labels;
}

// A label a line, perhaps after its row's name, under lines that cannot be labels.
std::optional<Labels> AsColumn(std::span<const LabelLine> lines, size_t expected) {
  if (lines.size() < expected) return std::nullopt;
  const std::span<const LabelLine> above = lines.first(lines.size() - expected);
  const size_t width = lines.back().cells.size();
  const bool has_index_header = width == 2 && !above.empty() && above.back().starts_empty;
  Labels labels;
  bool counts_up = true;
  for (const LabelLine& line : lines.last(expected)) {
    if (line.cells.size() != width) return std::nullopt;
    counts_up &= line.cells[0] == absl::StrCat(labels.all.size());
    labels.all.push_back({line.number, std::string(line.cells.back())});
  }
  if (width > 2 || (width == 2 && !has_index_header && !counts_up)) return std::nullopt;
  if (width == 2) labels.notes.emplace_back("the labels' first column is taken as row names");

  constexpr size_t kMostHeadings = 100;
  if (above.size() > kMostHeadings) return std::nullopt;
  for (const LabelLine& line : above) {
    const auto is_last_cell = [&](const Label& l) {
      return IsSameLabel(l.text, line.cells.back());
    };
    const bool could_be_data =
        ParseNumber(line.cells[0]) ||
        (line.cells.size() <= width && std::ranges::any_of(labels.all, is_last_cell));
    if (could_be_data && !(has_index_header && &line == &above.back())) return std::nullopt;
    labels.notes.push_back(
        absl::StrCat("line ", line.number, " of the labels is taken as a heading"));
  }
  return labels;
}

std::optional<Labels> AsTable(const std::string& text, size_t expected) {
  const absl::StatusOr<Table> table = Table::Parse(text);
  if (!table.ok() || table->rows() * table->columns() != expected) return std::nullopt;
  Labels labels = {.all = {}, .notes = table->notes()};
  for (size_t row = 0; row < table->rows(); ++row) {
    for (size_t column = 0; column < table->columns(); ++column) {
      if (!ParseNumber(table->Cell(row, column))) return std::nullopt;
      labels.all.push_back({table->LineOf(row), std::string(table->Cell(row, column))});
    }
  }
  return labels;
}

// pandas saves a missing label as nothing after the row's name, which must not pass for the label.
absl::Status CheckForGaps(std::string_view text) {
  bool has_index = false;
  for (const LabelLine& line : SplitLabels(text, ",;\t")) {
    if (has_index && line.cells.size() == 1 && !line.starts_empty)
      return Refuse("line ", line.number, ": the label is empty or missing");
    has_index |= line.starts_empty && line.number == 1;
  }
  return absl::OkStatus();
}

absl::Status WrongCount(size_t expected, size_t found, std::string_view hint = "") {
  return Refuse("there are ", expected, " rows but ", found, " labels", hint);
}

}  // namespace

absl::StatusOr<Labels> Labels::FromFile(const std::string& path, size_t expected) {
  KBT_ASSIGN_OR_RETURN(File file, Open(path));
  if (!IsNpy(file.get())) {
    KBT_ASSIGN_OR_RETURN(std::string text, ReadText(file.get()));
    return FromText(std::move(text), expected);
  }
  KBT_ASSIGN_OR_RETURN(NpyReader reader, NpyReader::Open(std::move(file)));
  if (const size_t found = reader.rows() * reader.columns(); found != expected)
    return WrongCount(expected, found);
  KBT_ASSIGN_OR_RETURN(std::vector<std::string> cells, reader.ReadCells());
  Labels labels;
  for (std::string& cell : cells) labels.all.push_back({labels.all.size() + 1, std::move(cell)});
  return labels;
}

absl::StatusOr<Labels> Labels::FromText(std::string text, size_t expected) {
  KBT_ASSIGN_OR_RETURN(text, CleanText(std::move(text)));
  KBT_RETURN_IF_ERROR(CheckForGaps(text));
  if (std::optional<Labels> numbers = AsTable(text, expected)) return *std::move(numbers);
  std::vector<Label> found;
  // A space is part of a label, unless that leaves the wrong number of them.
  for (const std::string_view separators : {",;\t[]", ",;\t[] "}) {
    const std::vector<LabelLine> lines = SplitLabels(text, separators);
    if (std::optional<Labels> column = AsColumn(lines, expected)) return *std::move(column);
    found = Flatten(lines);
    const auto is_first = [&](const Label& label) {
      return IsSameLabel(label.text, found[0].text);
    };
    if (found.size() == expected + 1 && !ParseNumber(found[0].text) &&
        std::ranges::count_if(found, is_first) == 1) {
      found.erase(found.begin());
    }
    if (found.size() == expected) return Labels{std::move(found), {}};
    if (found.size() > expected) break;
  }
  if (found.size() == expected + 1 && found[0].text == "0") {
    return WrongCount(expected, found.size(),
                      "; the first 0 could be a label or pandas' name for the column, so remove it "
                      "or give the column a name");
  }
  const bool has_columns = found.size() >= 2 * expected && found.back().line > 1 &&
                           found.back().line == found[found.size() - 2].line;
  return WrongCount(expected, found.size(), has_columns ? "; save only the column of labels" : "");
}

absl::StatusOr<std::vector<Token>> Labels::AsIds() const {
  std::vector<Token> ids;
  for (const auto& [line, text] : all) {
    KBT_ASSIGN_OR_RETURN(ids.emplace_back(), internal::Within(ParseId(text), "line ", line));
  }
  return ids;
}

}  // namespace kbt::io
