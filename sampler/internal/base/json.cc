#include "sampler/internal/base/json.h"

#include "sampler/internal/base/status.h"

namespace kbt::internal {
namespace {

std::string Shorten(std::string_view text, size_t limit) {
  return absl::StrCat(text.substr(0, limit), text.size() > limit ? "..." : "");
}

// Ahead of the parser, which would first spend 80 bytes on each bracket.
bool NestsTooDeeply(std::string_view text) {
  int64_t depth = 0;
  bool quoted = false;
  for (size_t i = 0; i < text.size() && depth <= kMaxJsonDepth; ++i) {
    const char c = text[i];
    if (c == '\\') ++i;
    if (c == '"') quoted = !quoted;
    if (!quoted) depth += (c == '[' || c == '{') - (c == ']' || c == '}');
  }
  return depth > kMaxJsonDepth;
}

}  // namespace

absl::StatusOr<Json> ParseJson(std::string_view text) {
  if (NestsTooDeeply(text)) return Refuse("JSON may nest at most ", kMaxJsonDepth, " deep");
  try {
    return Json::parse(text);
  } catch (const Json::exception& error) {
    const std::string_view message = error.what();  // "[json.exception.kind.number] cause"
    return Refuse("not valid JSON: ", Shorten(message.substr(message.find(' ') + 1), 200));
  }
}

absl::StatusOr<Json> ParseObject(std::string_view text) {
  absl::StatusOr<Json> json = ParseJson(text);
  if (json.ok() && !json->is_object())
    return Refuse("expected a JSON object; got ", Describe(*json));
  return json;
}

absl::StatusOr<Json> ParseVersioned(std::string_view text, const char* format, int version) {
  KBT_ASSIGN_OR_RETURN(Json object, ParseObject(text));
  if (object["format"] != format)
    return Refuse("expected the format \"", format, "\"; got ", Describe(object["format"]));
  if (object["version"] != version) {
    return Refuse("this kbt reads ", format, " of version ", version, "; got ",
                  Describe(object["version"]));
  }
  return object;
}

std::string Describe(const Json& value) {
  if (value.is_structured()) return value.is_array() ? "a list" : "an object";
  return Shorten(value.dump(-1, ' ', false, Json::error_handler_t::replace), 60);
}

}  // namespace kbt::internal
