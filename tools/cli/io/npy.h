// Streams the rows of a NumPy .npy file: format versions 1 to 3, of one or two dimensions.

#ifndef KBT_TOOLS_CLI_IO_NPY_H_
#define KBT_TOOLS_CLI_IO_NPY_H_

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "absl/status/statusor.h"
#include "sampler/logits.h"
#include "tools/cli/io/files.h"

namespace kbt::io {

// No UTF-8 text starts with this byte.
inline constexpr int kNpyFirstByte = 0x93;

class NpyReader {
 public:
  static absl::StatusOr<NpyReader> Open(File file);

  // Valid until the next call; nothing after the last row. Float64 is rounded to float32.
  absl::StatusOr<std::optional<Logits>> Next();

  uint64_t rows() const { return rows_; }
  size_t columns() const { return columns_; }

 private:
  explicit NpyReader(File file) : file_(std::move(file)) {}
  absl::Status ReadHeader();
  absl::Status ReadType(std::string_view type);
  absl::Status ReadShape(std::string_view shape, bool fortran_order);
  absl::Status CheckLength();

  File file_;
  uint64_t rows_ = 0;
  uint64_t rows_read_ = 0;
  size_t columns_ = 0;
  size_t width_ = 0;
  bool swap_bytes_ = false;
  std::vector<char> bytes_;
  std::vector<float> narrowed_;
};

// Refuses a finite number that float32 would turn into an infinity.
absl::StatusOr<float> ToFloat32(double value);

}  // namespace kbt::io

#endif  // KBT_TOOLS_CLI_IO_NPY_H_
