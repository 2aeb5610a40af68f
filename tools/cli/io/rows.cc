#include "tools/cli/io/rows.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <ranges>
#include <set>
#include <utility>

#include "absl/strings/str_split.h"
#include "sampler/internal/base/failure.h"

namespace kbt::io {
namespace {

using internal::Within;

absl::StatusOr<std::vector<std::vector<float>>> ToRows(const Table& table,
                                                       const std::vector<size_t>& columns) {
  std::vector<std::vector<float>> rows(table.rows(), std::vector<float>(columns.size()));
  for (size_t row = 0; row < table.rows(); ++row) {
    for (size_t at = 0; const size_t column : columns) {
      KBT_ASSIGN_OR_RETURN(const double value, table.Number(row, column));
      const absl::StatusOr<float> logit = ToFloat32(value);
      if (!logit.ok()) return Within(logit.status(), table.Place(row, column));
      rows[row][at++] = *logit;
    }
  }
  return rows;
}

// Ahead of the table, which would spend seconds and gigabytes on a row that is too long.
absl::Status CheckWidth(std::string_view text) {
  const bool is_list = text.substr(0, 20).find('[') != text.npos;
  size_t most = kMaxVocabSize;
  for (std::string_view row : absl::StrSplit(text, is_list ? ']' : '\n')) {
    if (row.size() < 2 * kMaxVocabSize) continue;
    if (is_list) row.remove_prefix(row.rfind('[') + 1);
    // Between semicolons or tabs, a comma is a decimal mark.
    const char comma = row.find(';') != row.npos || row.find('\t') != row.npos ? ';' : ',';
    size_t cells = 0;
    bool in_cell = false;
    for (const char c : row) {
      const bool is_text = c != comma && c > ' ';
      cells += is_text && !in_cell ? 1 : 0;
      in_cell = is_text;
    }
    if (cells > most && row.find('\r') >= row.size() - 1)
      return internal::Refuse("a row has ", cells, " logits; the limit is ", kMaxVocabSize);
    most = kMaxVocabSize + 1;  // Under a header, a row may start with its name.
  }
  return absl::OkStatus();
}

}  // namespace

std::vector<std::string> NotesOn(const Table& table) {
  std::vector<std::string> notes = table.notes();
  if (!table.header().empty()) {
    notes.push_back(absl::StrCat("the line that starts with ", Quote(table.header()[0]),
                                 " is taken as a header"));
  }
  return notes;
}

absl::StatusOr<Rows> Rows::FromFile(const std::string& path) {
  KBT_ASSIGN_OR_RETURN(File file, Open(path));
  const std::string name = path == "-" ? "standard input" : path;
  if (!IsNpy(file.get())) {
    KBT_ASSIGN_OR_RETURN(std::string text, Within(ReadText(file.get()), name));
    return FromText(std::move(text), name);
  }
  Rows rows;
  rows.name_ = name;
  KBT_ASSIGN_OR_RETURN(rows.npy_, Within(NpyReader::Open(std::move(file)), name));
  return rows;
}

absl::StatusOr<Rows> Rows::FromText(std::string text, std::string name) {
  Rows rows;
  KBT_RETURN_IF_ERROR(Within(CheckWidth(text), name));
  KBT_ASSIGN_OR_RETURN(const Table table, Within(Table::Parse(std::move(text)), name));
  // Leaving it out would renumber the tokens, and it is how pandas saves NaN.
  if (table.indented())
    return internal::Refuse(name, ": line ", table.LineOf(0), ", column 1 is empty");
  std::vector<size_t> columns(table.columns());
  std::iota(columns.begin(), columns.end(), 0);
  KBT_ASSIGN_OR_RETURN(rows.text_rows_, Within(ToRows(table, columns), name));
  rows.name_ = std::move(name);
  rows.notes_ = NotesOn(table);
  return rows;
}

absl::StatusOr<Rows> Rows::FromColumns(const Table& table, const std::vector<size_t>& columns) {
  Rows rows;
  KBT_ASSIGN_OR_RETURN(rows.text_rows_, ToRows(table, columns));
  return rows;
}

std::optional<size_t> Rows::ColumnLikeLabels() const {
  const auto is_whole = [](float x) { return x == std::trunc(x); };
  if (npy_ || size() < 4 || std::ranges::all_of(text_rows_ | std::views::join, is_whole))
    return std::nullopt;
  for (size_t column = 0; column < columns(); ++column) {
    std::set<float> seen;
    for (size_t row = 0; row < size() && seen.size() <= 2; ++row)
      seen.insert(std::isnan(text_rows_[row][column]) ? 0.5f : text_rows_[row][column]);
    if (seen == std::set{0.f, 1.f} || seen == std::set{-1.f, 1.f}) return column;
  }
  return std::nullopt;
}

void Rows::StandUp() {
  if (npy_) return npy_->StandVectorUp();
  if (size() > 1) return;
  for (const auto row = std::exchange(text_rows_, {}); const float value : row[0])
    text_rows_.push_back({value});
}

absl::Status Rows::ForEach(const std::function<void(size_t, Logits)>& visit) {
  for (size_t i = 0;; ++i) {
    std::optional<Logits> row;
    if (npy_) {
      KBT_ASSIGN_OR_RETURN(row, Within(npy_->Next(), name_));
    } else if (i < text_rows_.size()) {
      row = text_rows_[i];
    }
    if (!row) return absl::OkStatus();
    internal::InRow(i, [&] { visit(i, *row); });
    if (watcher_) watcher_(static_cast<double>(i + 1) / static_cast<double>(size()));
  }
}

absl::StatusOr<std::vector<std::vector<float>>> Rows::ReadAll() {
  std::vector<std::vector<float>> all;
  KBT_RETURN_IF_ERROR(ForEach([&](size_t, Logits logits) {
    std::vector<float>& row = all.emplace_back(logits.size());
    for (size_t i = 0; i < row.size(); ++i) row[i] = logits[i];
  }));
  return all;
}

absl::StatusOr<std::vector<Token>> IdsOf(const std::vector<Label>& cells) {
  std::vector<Token> ids;
  for (const auto& [line, text] : cells) {
    const double id = ParseNumber(text).value_or(NAN);
    if (!(id >= INT32_MIN && id <= INT32_MAX && id == std::trunc(id)))
      return internal::Refuse("line ", line, ": ", Quote(text), " is not a token id");
    ids.push_back(static_cast<Token>(id));
  }
  return ids;
}

}  // namespace kbt::io
