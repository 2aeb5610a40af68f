#include "tools/cli/io/npy.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <filesystem>
#include <span>
#include <string>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "sampler/internal/base/status.h"

namespace kbt::io {
namespace {

using internal::Refuse;

constexpr size_t kMaxHeaderBytes = 1 << 16;
constexpr char kMoreData[] = "more data follows the array; save one array to a file";

template <class T>
double Load(const char* bytes) {
  T value;
  std::memcpy(&value, bytes, sizeof(value));
  return static_cast<double>(value);
}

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

bool IsNpy(std::FILE* file) { return std::ungetc(std::fgetc(file), file) == 0x93; }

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
  fortran_order_ = order.starts_with("True");
  return ReadShape(Enclosed(shape, ")"));
}

absl::Status NpyReader::ReadType(std::string_view type) {
  constexpr size_t kLongestString = 1 << 16;
  const bool has_width = type.size() > 2 && absl::SimpleAtoi(type.substr(2), &width_) &&
                         width_ > 0 && width_ <= kLongestString;
  kind_ = has_width ? type[1] : '?';
  const bool is_number = absl::StrContains("biuf", kind_) && std::has_single_bit(width_) &&
                         width_ <= 8 && (kind_ != 'f' || width_ > 1);
  if (kind_ == 'V' && width_ == 2) {
    return Refuse("the array's type is ", type, ", as bfloat16 is saved; save its ",
                  "view(ml_dtypes.bfloat16).astype(\"float32\")");
  }
  if (type == "a record")
    return Refuse("the array holds records; save pandas.DataFrame(it) as CSV");
  if (!is_number && kind_ != 'U' && kind_ != 'S') {
    return Refuse("the array's type is ", type.substr(0, 20),
                  "; save its astype(\"float32\"), or for words its astype(str)");
  }
  if (kind_ == 'U') width_ *= 4;
  swap_bytes_ = kind_ != 'S' && (type[0] == '>') != (std::endian::native == std::endian::big);
  return absl::OkStatus();
}

absl::Status NpyReader::ReadShape(std::string_view shape) {
  for (const std::string_view size : absl::StrSplit(shape, ',', absl::SkipWhitespace())) {
    if (!absl::SimpleAtoi(absl::StripSuffix(size, "L"), &shape_.emplace_back())) {
      return Refuse("the .npy header's shape is malformed");
    }
  }
  if (shape_.empty()) return Refuse("the array's shape is (), which is one value and not a row");
  if (std::ranges::count(shape_, 0) > 0) return Refuse("the array is empty");
  columns_ = shape_.back();
  if (columns_ > kMaxVocabSize)
    return Refuse("a row has ", columns_, " logits; the limit is ", kMaxVocabSize);
  rows_ = 1;
  for (const uint64_t size : std::span(shape_).first(shape_.size() - 1)) {
    if (__builtin_mul_overflow(rows_, size, &rows_))
      return Refuse("the .npy header's shape is malformed");
  }
  fortran_order_ &= rows_ > 1;
  return absl::OkStatus();
}

void NpyReader::StandVectorUp() {
  if (shape_.size() == 1) rows_ = std::exchange(columns_, 1);
}

// A pipe cannot tell its length; Next catches the shortfall there.
absl::Status NpyReader::CheckLength() {
  const std::optional<uint64_t> bytes = BytesLeft(file_.get());
  const uint64_t present = bytes ? *bytes / (columns_ * width_) : rows_;
  if (present >= rows_) return absl::OkStatus();
  return Refuse("the file is truncated in row ", present, ": its header claims ", rows_,
                " rows of ", columns_);
}

absl::Status NpyReader::GatherFortranRow() {
  if (rows_read_ == 0) {
    KBT_ASSIGN_OR_RETURN(whole_, ReadRest(file_.get(), SIZE_MAX));
    const size_t row_bytes = columns_ * width_;
    if (whole_.size() / row_bytes < rows_) return Refuse("the file is truncated");
    if (whole_.size() > rows_ * row_bytes) return Refuse(kMoreData);
  }
  // The row's number counts the last of its indices fastest, and the file counts the first.
  uint64_t first = 0;
  uint64_t rest = rows_read_;
  for (size_t i = shape_.size() - 1; i-- > 0; rest /= shape_[i])
    first = first * shape_[i] + rest % shape_[i];
  bytes_.resize(columns_ * width_);
  for (size_t i = 0; i < columns_; ++i)
    std::memcpy(&bytes_[i * width_], &whole_[(first + i * rows_) * width_], width_);
  return absl::OkStatus();
}

absl::StatusOr<bool> NpyReader::ReadRow() {
  if (rows_read_ == rows_) {
    if (std::fgetc(file_.get()) == EOF) return false;
    return Refuse(kMoreData);
  }
  if (columns_ * width_ > kMaxTextBytes) return Refuse("a row may take ", kMaxTextBytes, " bytes");
  if (fortran_order_) {
    KBT_RETURN_IF_ERROR(GatherFortranRow());
  } else {
    bytes_.resize(columns_ * width_);
    if (std::fread(bytes_.data(), 1, bytes_.size(), file_.get()) != bytes_.size())
      return Refuse("the file is truncated in row ", rows_read_);
  }
  ++rows_read_;
  const size_t unit = kind_ == 'U' ? 4 : width_;
  for (size_t i = 0; swap_bytes_ && i < bytes_.size(); i += unit)
    std::reverse(&bytes_[i], &bytes_[i] + unit);
  return true;
}

double NpyReader::NumberAt(size_t column) const {
  const char* bytes = &bytes_[column * width_];
  if (kind_ == 'f' && width_ == 8) return Load<double>(bytes);
  if (kind_ == 'f') return Logits(bytes, 1, width_ == 2 ? DType::kFloat16 : DType::kFloat32)[0];
  const auto as = [&](auto is_signed) {
    using Signed = decltype(is_signed);
    return kind_ == 'i' ? Load<Signed>(bytes) : Load<std::make_unsigned_t<Signed>>(bytes);
  };
  return width_ == 1   ? as(int8_t{})
         : width_ == 2 ? as(int16_t{})
         : width_ == 4 ? as(int32_t{})
                       : as(int64_t{});
}

std::string NpyReader::TextAt(size_t column) const {
  const char* bytes = &bytes_[column * width_];
  if (kind_ == 'S') return {bytes, strnlen(bytes, width_)};
  std::u32string wide(width_ / 4, 0);
  std::memcpy(wide.data(), bytes, width_);
  wide.resize(std::min(wide.size(), wide.find(U'\0')));
  std::ranges::replace_if(
      wide, [](char32_t c) { return c > 0x10FFFF || (c >= 0xD800 && c < 0xE000); }, U'\uFFFD');
  const std::u8string utf8 = std::filesystem::path(wide).u8string();
  return {utf8.begin(), utf8.end()};
}

absl::Status NpyReader::ReadAll(std::vector<double>& numbers, std::vector<std::string>& texts) {
  for (;;) {
    KBT_ASSIGN_OR_RETURN(const bool has_row, ReadRow());
    if (!has_row) return absl::OkStatus();
    for (size_t i = 0; i < columns_; ++i)
      kind_ == 'S' || kind_ == 'U' ? texts.push_back(TextAt(i)) : numbers.push_back(NumberAt(i));
  }
}

absl::StatusOr<std::optional<Logits>> NpyReader::Next() {
  if (!absl::StrContains("iuf", kind_))
    return Refuse("the array holds ", kind_ == 'b' ? "booleans" : "text",
                  ", and logits are numbers");
  KBT_ASSIGN_OR_RETURN(const bool has_row, ReadRow());
  if (!has_row) return std::nullopt;
  if (kind_ == 'f' && width_ < 8)
    return Logits(bytes_.data(), columns_, width_ == 2 ? DType::kFloat16 : DType::kFloat32);

  narrowed_.resize(columns_);
  for (size_t i = 0; i < columns_; ++i) {
    KBT_ASSIGN_OR_RETURN(narrowed_[i], internal::Within(ToFloat32(NumberAt(i)), "row ",
                                                        rows_read_ - 1, ", token ", i));
  }
  return Logits(narrowed_);
}

}  // namespace kbt::io
