// A rectangle of cells, found under whatever title and header stand above it.

#ifndef KBT_TOOLS_CLI_IO_TABLE_H_
#define KBT_TOOLS_CLI_IO_TABLE_H_

#include <cstddef>
#include <list>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "tools/cli/io/cells.h"
#include "tools/cli/io/npy.h"

namespace kbt::io {

// No line that could be data is dropped: it is a row, or an error that names it.
class Table {
 public:
  // A file of `labels` has that many cells, in any layout. They may be words, which only their
  // number tells from a title.
  static absl::StatusOr<Table> Parse(std::string text, std::optional<size_t> labels = {});
  // Text or .npy, told apart by content.
  static absl::StatusOr<Table> FromFile(const std::string& path, std::optional<size_t> labels = {});

  size_t rows() const { return lines_.size(); }
  size_t columns() const {
    return numbers_.empty() ? lines_[0].cells.size() : numbers_.size() / rows();
  }
  const std::vector<std::string>& header() const { return header_; }  // Empty if there is none.
  const std::vector<std::string>& notes() const { return notes_; }    // On what was left out.

  bool indented() const { return indented_; }  // Blank columns stood before the first.

  std::string Cell(size_t row, size_t column) const;
  absl::StatusOr<double> Number(size_t row, size_t column) const;

  // These columns, which must be finite numbers or yes and no, or true and false, one row after
  // another.
  absl::StatusOr<std::vector<double>> Matrix(const std::vector<size_t>& columns) const;

  // The one column with this name in the header, in any case, or as AsSpreadsheetText spells it.
  absl::StatusOr<size_t> ColumnNamed(std::string_view name) const;

  size_t LineOf(size_t row) const { return lines_[row].number; }
  std::string Place(size_t row, size_t column) const;  // "line 3, column 2"

 private:
  Table() = default;
  static absl::StatusOr<Table> Split(std::string text, Cells kind);
  static absl::StatusOr<Table> FromNpy(File file, std::optional<size_t> labels);
  void UndoubleQuotes();
  void TrimBlankColumns();
  absl::Status FindRowNames();
  absl::Status FindRows();
  absl::Status FindLabels(size_t count);
  void NoteRowNumbers();
  absl::Status CheckDecimalMark() const;
  absl::Status CheckThousands(size_t column) const;

  std::unique_ptr<const std::string> text_;  // The cells point into it, so it must not move.
  std::list<std::vector<std::string>> other_texts_;  // For cells that are not in it as they are.
  std::vector<Line> lines_;
  std::vector<double> numbers_;  // Of a .npy file, whose lines then have no cells.
  std::vector<std::string> header_;
  std::vector<std::string> notes_;
  bool indented_ = false;
};

// Puts an apostrophe before a cell that a spreadsheet would take for a formula.
std::string AsSpreadsheetText(std::string_view cell);

// Empty, or a word such as "NA".
bool IsMissing(std::string_view cell);

// In any ASCII case; "1", "+1" and "1.0" are the same too.
bool IsSameLabel(std::string_view a, std::string_view b);

// With a decimal point or a decimal comma. "inf" and "nan" are numbers; 1e999 is not.
std::optional<double> ParseNumber(std::string_view cell);

}  // namespace kbt::io

#endif  // KBT_TOOLS_CLI_IO_TABLE_H_
