#include "tools/cli/io/labels.h"

#include <algorithm>
#include <optional>
#include <span>
#include <utility>

#include "sampler/internal/base/status.h"
#include "tools/cli/io/npy.h"
#include "tools/cli/io/rows.h"

namespace kbt::io {
namespace {

using internal::Refuse;

// Python quotes a word with either mark, and SplitCells takes off only those of CSV.
Label LabelOf(const Line& line, std::string_view cell) {
  if (cell.size() > 1 && (cell[0] == '\'' || cell[0] == '"') && cell.back() == cell[0])
    cell = cell.substr(1, cell.size() - 2);
  return {line.number, std::string(cell)};
}

Labels EveryCell(const Table& table) {
  Labels labels = {.all = {}, .notes = table.notes()};
  for (size_t row = 0; row < table.rows(); ++row) {
    for (size_t column = 0; column < table.columns(); ++column)
      labels.all.push_back({table.LineOf(row), table.Cell(row, column)});
  }
  return labels;
}

// A label a line, perhaps after its row's name, under lines that cannot be labels.
std::optional<Labels> AsColumn(std::span<const Line> lines, size_t expected) {
  if (lines.size() < expected) return std::nullopt;
  const std::span<const Line> above = lines.first(lines.size() - expected);
  const size_t width = lines.back().cells.size();
  const bool has_index_header = width == 2 && !above.empty() && above.back().cells[0].empty();
  Labels labels;
  bool counts_up = true;
  for (const Line& line : lines.last(expected)) {
    if (line.cells.size() != width) return std::nullopt;
    counts_up &= line.cells[0] == absl::StrCat(labels.all.size());
    labels.all.push_back(LabelOf(line, line.cells.back()));
  }
  if (width > 2 || (width == 2 && !has_index_header && !counts_up)) return std::nullopt;
  if (width == 2) labels.notes.emplace_back("the labels' first column is taken as row names");

  constexpr size_t kMostHeadings = 100;
  if (above.size() > kMostHeadings) return std::nullopt;
  for (const Line& line : above) {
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

// Leaves out the blank cells beside the labels, but for the one above pandas' index. Under that, a
// line with only its row's name has lost its label.
absl::Status DropBlanks(std::vector<Line>& lines) {
  const bool has_index = !lines.empty() && lines[0].cells.size() == 2 && lines[0].cells[0].empty();
  for (Line& line : lines) {
    if (has_index ? &line == lines.data() : line.cells.size() == 1) continue;
    const bool is_named = !line.cells.empty() && !line.cells[0].empty();
    std::erase(line.cells, "");
    if (line.cells.empty() || (has_index && is_named && line.cells.size() == 1))
      return Refuse("line ", line.number, ": the label is empty or missing");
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
  KBT_ASSIGN_OR_RETURN(const Table table, Table::FromNpy(reader));
  return EveryCell(table);
}

absl::StatusOr<Labels> Labels::FromText(std::string text, size_t expected) {
  KBT_ASSIGN_OR_RETURN(text, CleanText(std::move(text)));
  if (const absl::StatusOr<Table> table = Table::Parse(text); table.ok()) {
    const auto is_number = [](const Label& label) { return ParseNumber(label.text).has_value(); };
    Labels labels = EveryCell(*table);
    if (labels.all.size() == expected && std::ranges::all_of(labels.all, is_number)) return labels;
  }
  std::vector<Label> found;
  // A space is part of a label, unless that leaves the wrong number of them.
  for (const Cells kind : {Cells::kPhrases, Cells::kWords}) {
    KBT_ASSIGN_OR_RETURN(std::vector<Line> lines, SplitCells(text, kind));
    KBT_RETURN_IF_ERROR(DropBlanks(lines));
    if (std::optional<Labels> column = AsColumn(lines, expected)) return *std::move(column);
    found.clear();
    for (const Line& line : lines) {
      for (const std::string_view cell : line.cells) {
        if (!cell.empty() || line.cells.size() == 1) found.push_back(LabelOf(line, cell));
      }
    }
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
