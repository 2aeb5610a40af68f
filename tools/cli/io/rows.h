// Rows of logits from wherever the user has them.

#ifndef KBT_TOOLS_CLI_IO_ROWS_H_
#define KBT_TOOLS_CLI_IO_ROWS_H_

#include <cstddef>
#include <functional>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "sampler/logits.h"
#include "tools/cli/io/classes.h"
#include "tools/cli/io/npy.h"
#include "tools/cli/io/table.h"

namespace kbt::io {

class Rows {
 public:
  // A .npy file or a table with a row a line, told apart by content; "-" is standard input.
  static absl::StatusOr<Rows> FromFile(const std::string& path);
  static absl::StatusOr<Rows> FromText(std::string text, std::string name);
  static absl::StatusOr<Rows> FromColumns(const Table& table, const std::vector<size_t>& columns);

  size_t size() const { return npy_ ? npy_->rows() : text_rows_.size(); }
  size_t columns() const { return npy_ ? npy_->columns() : text_rows_[0].size(); }
  const std::vector<std::string>& notes() const { return notes_; }

  // A column of text that has only 0 and 1, or only -1 and 1, where others have fractions.
  std::optional<size_t> ColumnLikeLabels() const;

  // For a job whose rows hold one number: a lone row, such as a vector, is then a column.
  void StandUp();

  // Told the share of the rows that is done, after each.
  void Watch(std::function<void(double)> watcher) { watcher_ = std::move(watcher); }

  // Goes through the rows, once. A Failure that `visit` throws gains the number of its row, from 0.
  absl::Status ForEach(const std::function<void(size_t, Logits)>& visit);

  // For work that needs several passes.
  absl::StatusOr<std::vector<std::vector<float>>> ReadAll();

 private:
  std::string name_;
  std::optional<NpyReader> npy_;
  std::vector<std::vector<float>> text_rows_;
  std::vector<std::string> notes_;
  std::function<void(double)> watcher_;
};

// For a table whose header nothing reads: what was left out, the header too.
std::vector<std::string> NotesOn(const Table& table);

// Any whole numbers of 32 bits, since a history may hold ids that have no logit.
absl::StatusOr<std::vector<Token>> IdsOf(const std::vector<Label>& cells);

}  // namespace kbt::io

#endif  // KBT_TOOLS_CLI_IO_ROWS_H_
