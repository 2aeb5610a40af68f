#include "tools/cli/io/rows.h"

#include <cmath>
#include <cstdio>
#include <utility>

#include "sampler/internal/base/status.h"

namespace kbt::io {
namespace {

using internal::Within;

absl::StatusOr<std::vector<std::vector<float>>> ToRows(const Table& table) {
  // Leaving it out would renumber the tokens, and it is how pandas saves NaN.
  if (table.indented()) return internal::Refuse("line ", table.LineOf(0), ", column 1 is empty");
  std::vector<std::vector<float>> rows(table.rows(), std::vector<float>(table.columns()));
  for (size_t row = 0; row < table.rows(); ++row) {
    for (size_t column = 0; column < table.columns(); ++column) {
      KBT_ASSIGN_OR_RETURN(const double value, table.Number(row, column));
      const absl::StatusOr<float> logit = ToFloat32(value);
      if (!logit.ok()) return Within(logit.status(), table.Place(row, column));
      rows[row][column] = *logit;
    }
  }
  return rows;
}

}  // namespace

absl::StatusOr<Rows> Rows::FromFile(const std::string& path) {
  KBT_ASSIGN_OR_RETURN(File file, Open(path));
  const std::string name = path == "-" ? "standard input" : path;
  if (std::ungetc(std::fgetc(file.get()), file.get()) != kNpyFirstByte) {
    KBT_ASSIGN_OR_RETURN(std::string text, Within(ReadRest(file.get()), name));
    return FromText(std::move(text), name);
  }
  Rows rows;
  rows.name_ = name;
  KBT_ASSIGN_OR_RETURN(rows.npy_, Within(NpyReader::Open(std::move(file)), name));
  return rows;
}

absl::StatusOr<Rows> Rows::FromText(std::string text, std::string name) {
  Rows rows;
  KBT_ASSIGN_OR_RETURN(const Table table, Within(Table::Parse(std::move(text)), name));
  KBT_ASSIGN_OR_RETURN(rows.text_rows_, Within(ToRows(table), name));
  rows.name_ = std::move(name);
  rows.notes_ = table.notes();
  if (!table.header().empty()) {
    rows.notes_.push_back(absl::StrCat("the line that starts with ", Quote(table.header()[0]),
                                       " is taken as a header"));
  }
  return rows;
}

absl::Status Rows::ForEach(const std::function<absl::Status(size_t, Logits)>& visit) {
  for (size_t i = 0;; ++i) {
    std::optional<Logits> row;
    if (npy_) {
      KBT_ASSIGN_OR_RETURN(row, Within(npy_->Next(), name_));
    } else if (i < text_rows_.size()) {
      row = text_rows_[i];
    }
    if (!row) return absl::OkStatus();
    KBT_RETURN_IF_ERROR(Within(visit(i, *row), "row ", i));
    if (watcher_) watcher_(static_cast<double>(i + 1) / static_cast<double>(size()));
  }
}

absl::StatusOr<std::vector<std::vector<float>>> Rows::ReadAll() {
  std::vector<std::vector<float>> all;
  KBT_RETURN_IF_ERROR(ForEach([&](size_t, Logits logits) {
    std::vector<float>& row = all.emplace_back(logits.size());
    for (size_t i = 0; i < row.size(); ++i) row[i] = logits[i];
    return absl::OkStatus();
  }));
  return all;
}

absl::StatusOr<std::vector<Token>> ParseIds(std::string text) {
  KBT_ASSIGN_OR_RETURN(const Table table, Table::Parse(std::move(text)));
  std::vector<Token> ids;
  for (size_t row = 0; row < table.rows(); ++row) {
    for (size_t column = 0; column < table.columns(); ++column) {
      KBT_ASSIGN_OR_RETURN(const double id, table.Number(row, column));
      if (!(id >= 0 && id < kMaxVocabSize && id == std::trunc(id))) {
        return internal::Refuse(table.Place(row, column), ": ", Quote(table.Cell(row, column)),
                                " is not a token id");
      }
      ids.push_back(static_cast<Token>(id));
    }
  }
  return ids;
}

}  // namespace kbt::io
