#include "tools/cli/io/npy.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <string>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "sampler/internal/base/status.h"

namespace kbt::io {
namespace {

using internal::Refuse;

constexpr size_t kMaxHeaderBytes = 1 << 16;

absl::StatusOr<std::string> ReadHeaderBytes(std::FILE* file, size_t count) {
  std::string bytes(count, '\0');
  if (std::fread(bytes.data(), 1, count, file) != count)
    return Refuse("the .npy header is truncated");
  return bytes;
}

// The header is a Python dict: {'descr': '<f4', 'fortran_order': False, 'shape': (8, 50257), }.
// Returns what follows the key and its colon.
std::string_view After(std::string_view header, std::string_view key) {
  const size_t colon = header.find(':', header.find(key));
  return colon == header.npos ? "" : absl::StripAsciiWhitespace(header.substr(colon + 1));
}

// What lies between the first character and the next of `closers`.
std::string_view Enclosed(std::string_view text, std::string_view closers) {
  return text.empty() ? text : text.substr(1, text.find_first_of(closers, 1) - 1);
}

}  // namespace

absl::StatusOr<float> ToFloat32(double value) {
  const auto narrow = static_cast<float>(value);
  if (std::isinf(narrow) && std::isfinite(value))
    return Refuse(value, " is beyond the range of float32");
  return narrow;
}

absl::StatusOr<NpyReader> NpyReader::Open(File file) {
  NpyReader reader(std::move(file));
  KBT_RETURN_IF_ERROR(reader.ReadHeader());
  KBT_RETURN_IF_ERROR(reader.CheckLength());
  return reader;
}

absl::Status NpyReader::ReadHeader() {
  KBT_ASSIGN_OR_RETURN(const std::string start, ReadHeaderBytes(file_.get(), 8));
  if (!start.starts_with("\x93NUMPY")) return Refuse("not a .npy file, and not UTF-8 text");
  const int version = static_cast<unsigned char>(start[6]);
  if (version < 1 || version > 3) return Refuse(".npy version ", version, " is unknown");
  KBT_ASSIGN_OR_RETURN(const std::string digits,
                       ReadHeaderBytes(file_.get(), version == 1 ? 2 : 4));
  size_t length = 0;
  for (size_t i = 0; i < digits.size(); ++i)
    length |= size_t{static_cast<unsigned char>(digits[i])} << 8 * i;
  if (length > kMaxHeaderBytes) return Refuse("the .npy header claims ", length, " bytes");

  KBT_ASSIGN_OR_RETURN(const std::string header, ReadHeaderBytes(file_.get(), length));
  const std::string_view type = After(header, "descr");
  const std::string_view order = After(header, "fortran_order");
  const std::string_view shape = After(header, "shape");
  if (type.empty() || !shape.starts_with('(') ||
      !(order.starts_with("True") || order.starts_with("False"))) {
    return Refuse("the .npy header is malformed");
  }
  KBT_RETURN_IF_ERROR(ReadType(type.starts_with('[') ? "a record" : Enclosed(type, "'\"")));
  return ReadShape(Enclosed(shape, ")"), order.starts_with("True"));
}

absl::Status NpyReader::ReadType(std::string_view type) {
  if (type.size() != 3 || (type[0] != '<' && type[0] != '>') || type[1] != 'f' ||
      std::string_view("248").find(type[2]) == type.npos) {
    return Refuse("the array's type is ", type.substr(0, 20),
                  "; logits must be float16, float32 or float64");
  }
  width_ = type[2] - '0';
  swap_bytes_ = (type[0] == '>') != (std::endian::native == std::endian::big);
  return absl::OkStatus();
}

absl::Status NpyReader::ReadShape(std::string_view shape, bool fortran_order) {
  std::vector<uint64_t> sizes;
  for (const std::string_view size : absl::StrSplit(shape, ',', absl::SkipWhitespace())) {
    if (!absl::SimpleAtoi(absl::StripSuffix(size, "L"), &sizes.emplace_back())) {
      return Refuse("the .npy header's shape is malformed");
    }
  }
  // A batch of one, as a model returns it, holds the same rows.
  while (sizes.size() > 2 && sizes.front() == 1) sizes.erase(sizes.begin());
  if (sizes.empty() || sizes.size() > 2) {
    return Refuse("the array's shape is (", shape.substr(0, 60),
                  "); logits must be a row, or rows");
  }
  rows_ = sizes.size() == 2 ? sizes[0] : 1;
  columns_ = sizes.back();
  if (rows_ == 0 || columns_ == 0) return Refuse("the array is empty");
  if (columns_ > kMaxVocabSize)
    return Refuse("a row has ", columns_, " logits; the limit is ", kMaxVocabSize);
  if (fortran_order && rows_ > 1 && columns_ > 1) {
    return Refuse("the array is in Fortran order; save numpy.ascontiguousarray of it");
  }
  return absl::OkStatus();
}

// A pipe cannot tell its length; Next catches the shortfall there.
absl::Status NpyReader::CheckLength() {
  const std::optional<uint64_t> bytes = BytesLeft(file_.get());
  const uint64_t present = bytes ? *bytes / (columns_ * width_) : rows_;
  if (present >= rows_) return absl::OkStatus();
  return Refuse("the file is truncated in row ", present, ": its header claims ", rows_,
                " rows of ", columns_);
}

absl::StatusOr<std::optional<Logits>> NpyReader::Next() {
  if (rows_read_ == rows_) {
    if (std::fgetc(file_.get()) == EOF) return std::nullopt;
    return Refuse("more data follows the array; save one array to a file");
  }
  bytes_.resize(columns_ * width_);
  if (std::fread(bytes_.data(), 1, bytes_.size(), file_.get()) != bytes_.size()) {
    return Refuse("the file is truncated in row ", rows_read_);
  }
  const uint64_t row = rows_read_++;
  for (size_t i = 0; swap_bytes_ && i < bytes_.size(); i += width_)
    std::reverse(&bytes_[i], &bytes_[i] + width_);
  if (width_ < 8)
    return Logits(bytes_.data(), columns_, width_ == 2 ? DType::kFloat16 : DType::kFloat32);

  narrowed_.resize(columns_);
  for (size_t i = 0; i < columns_; ++i) {
    double value;
    std::memcpy(&value, &bytes_[i * width_], sizeof(value));
    KBT_ASSIGN_OR_RETURN(narrowed_[i],
                         internal::Within(ToFloat32(value), "row ", row, ", token ", i));
  }
  return Logits(narrowed_);
}

}  // namespace kbt::io
