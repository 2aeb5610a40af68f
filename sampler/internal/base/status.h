// Shorthand for making and passing on errors.

#ifndef KBT_SAMPLER_INTERNAL_BASE_STATUS_H_
#define KBT_SAMPLER_INTERNAL_BASE_STATUS_H_

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"

#define KBT_RETURN_IF_ERROR(...)                                                      \
  do {                                                                                \
    if (absl::Status kbt_status = (__VA_ARGS__); !kbt_status.ok()) return kbt_status; \
  } while (false)

#define KBT_PASTE_EXPANDED(a, b) a##b
#define KBT_PASTE(a, b) KBT_PASTE_EXPANDED(a, b)

// NOLINTBEGIN(bugprone-macro-parentheses): `target` may be a declaration.
#define KBT_ASSIGN_OR_RETURN(target, ...)                                                       \
  auto KBT_PASTE(kbt_result_, __LINE__) = (__VA_ARGS__);                                        \
  if (!KBT_PASTE(kbt_result_, __LINE__).ok()) return KBT_PASTE(kbt_result_, __LINE__).status(); \
  target = *std::move(KBT_PASTE(kbt_result_, __LINE__))
// NOLINTEND(bugprone-macro-parentheses)

namespace kbt::internal {

// A message may quote its input, and be written to a terminal or a log. So control codes, those of
// two bytes in UTF-8 too, are escaped.
inline std::string Escaped(std::string_view message) {
  std::string escaped;
  for (size_t i = 0; i < message.size(); ++i) {
    const auto at = [&](size_t j) { return j < message.size() ? message[j] & 0xFF : 0; };
    const bool is_long = at(i) == 0xC2 && at(i + 1) >> 5 == 4;
    if (at(i) == '\n') {
      escaped += "\\n";
    } else if (is_long || at(i) < ' ' || at(i) == 0x7F) {
      absl::StrAppend(&escaped, "\\x", absl::Hex(at(i += is_long), absl::kZeroPad2));
    } else {
      escaped += message[i];
    }
  }
  return escaped;
}

template <class... Parts>
absl::Status Refuse(const Parts&... parts) {
  return absl::InvalidArgumentError(Escaped(absl::StrCat(parts...)));
}

// Says where an error arose: "row 3: ...".
template <class... Parts>
absl::Status Within(const absl::Status& status, const Parts&... place) {
  if (status.ok()) return status;
  return absl::Status(status.code(), Escaped(absl::StrCat(place..., ": ", status.message())));
}

template <class T, class... Parts>
absl::StatusOr<T> Within(absl::StatusOr<T> result, const Parts&... place) {
  if (result.ok()) return result;
  return Within(result.status(), place...);
}

inline absl::Status CheckId(int64_t id, size_t vocab_size, std::string_view holder) {
  if (id >= 0 && static_cast<size_t>(id) < vocab_size) return absl::OkStatus();
  return Refuse(holder, " has token ", id, ", outside the vocabulary of ids 0 to ", vocab_size - 1);
}

inline absl::Status CheckEachId(std::span<const int32_t> ids, size_t vocab_size,
                                std::string_view holder) {
  for (const int32_t id : ids) KBT_RETURN_IF_ERROR(CheckId(id, vocab_size, holder));
  return absl::OkStatus();
}

}  // namespace kbt::internal

#endif  // KBT_SAMPLER_INTERNAL_BASE_STATUS_H_
