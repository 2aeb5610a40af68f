// Reads a NumPy .npy file, of format versions 1 to 3. The last dimension is a row, and the others
// are flattened, as reshape(-1, columns) does.

#ifndef KBT_TOOLS_CLI_IO_NPY_H_
#define KBT_TOOLS_CLI_IO_NPY_H_

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "sampler/logits.h"
#include "tools/cli/io/files.h"

namespace kbt::io {

// Whether the file starts as a .npy file does, and as no UTF-8 text can. It takes nothing from it.
bool IsNpy(std::FILE* file);

class NpyReader {
 public:
  static absl::StatusOr<NpyReader> Open(File file);

  // Valid until the next call; nothing after the last row. Other numbers are rounded to float32.
  absl::StatusOr<std::optional<Logits>> Next();

  // Every value, into whichever list suits the array's type. Booleans are 0 and 1.
  absl::Status ReadAll(std::vector<double>& numbers, std::vector<std::string>& texts);

  // Before any row is read: an array of one dimension is then a column, and not a row.
  void StandVectorUp();

  uint64_t rows() const { return rows_; }
  size_t columns() const { return columns_; }

 private:
  explicit NpyReader(File file) : file_(std::move(file)) {}
  absl::Status ReadHeader();
  absl::Status ReadType(std::string_view type);
  absl::Status ReadShape(std::string_view shape);
  absl::Status CheckLength();
  absl::StatusOr<bool> ReadRow();  // Into bytes_. False after the last.
  absl::Status GatherFortranRow();
  double NumberAt(size_t column) const;
  std::string TextAt(size_t column) const;

  File file_;
  std::vector<uint64_t> shape_;
  uint64_t rows_ = 0;
  uint64_t rows_read_ = 0;
  size_t columns_ = 0;
  char kind_ = 'f';   // NumPy's letter.
  size_t width_ = 0;  // Of a value, in bytes.
  bool swap_bytes_ = false;
  bool fortran_order_ = false;
  std::string whole_;  // In Fortran order a row lies all over the file, which is then held here.
  std::vector<char> bytes_;
  std::vector<float> narrowed_;
};

// Refuses a finite number that float32 would turn into an infinity.
absl::StatusOr<float> ToFloat32(double value);

}  // namespace kbt::io

#endif  // KBT_TOOLS_CLI_IO_NPY_H_
