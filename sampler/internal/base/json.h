// nlohmann_json, with a status in place of its exceptions, and safe for text from a stranger.

#ifndef KBT_SAMPLER_INTERNAL_BASE_JSON_H_
#define KBT_SAMPLER_INTERNAL_BASE_JSON_H_

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>

#include "absl/status/statusor.h"
#include "nlohmann/json.hpp"
#include "sampler/internal/base/status.h"

namespace kbt::internal {

using Json = nlohmann::json;

inline constexpr int kMaxJsonDepth = 256;

// Holds a value that may be large. Json's own destructor allocates, so it ends the process when it
// runs for lack of memory.
struct Document {
  Document() = default;
  Document(Document&&) = default;
  Document& operator=(Document&&) = default;
  ~Document();

  Json root;
};

// What to keep of an object. The rest is checked as JSON, and takes no memory.
struct JsonFilter {
  std::function<bool(const std::string& key)> wants = {};  // Of the outermost keys; empty for all.
  size_t most_values = SIZE_MAX;
  // Is shown each number and boolean that lies, by way of objects alone, under an unwanted key.
  std::function<void(std::span<const std::string> keys, const Json& value)> skipped = {};
};

// An escape for half of a surrogate pair, which clients send when they cut a text, reads as U+FFFD.
absl::StatusOr<Document> ParseJson(std::string_view text, const JsonFilter& filter = {});
absl::StatusOr<Document> ParseObject(std::string_view text, const JsonFilter& filter = {});

// An object whose "format" and "version" are these.
absl::StatusOr<Document> ParseVersioned(std::string_view text, const char* format, int latest);

// For error messages. A slip in the quoting can put a secret anywhere, so a value that is text is
// never shown, and a name only as far as it is a name. Words for a tokenizer are shown.
std::string Describe(const Json& value);
std::string DescribeName(const Json& name);
std::string DescribeWords(std::string_view text);

// Whether the value reads as a T. nlohmann would cast any number to an integer, which is undefined
// for a large one, so integers must be small counts or ids.
template <class T>
bool Holds(const Json& value) {
  if constexpr (std::is_same_v<T, std::string>) {
    return value.is_string();
  } else if constexpr (std::is_arithmetic_v<T>) {
    return std::is_integral_v<T> ? value.is_number_unsigned() && value < 1 << 30
                                 : value.is_number();
  } else {
    return value.is_array() && std::ranges::all_of(value, Holds<typename T::value_type>);
  }
}

// `owner` names the object in an error.
template <class T>
absl::Status ReadKey(const Json& object, std::string_view owner, const char* key, T& out) {
  if (!object.contains(key)) return Refuse(owner, " has no \"", key, "\"");
  if (!Holds<T>(object[key]))
    return Refuse(owner, "'s \"", key, "\" is malformed; got ", Describe(object[key]));
  object[key].get_to(out);
  return absl::OkStatus();
}

}  // namespace kbt::internal

#endif  // KBT_SAMPLER_INTERNAL_BASE_JSON_H_
