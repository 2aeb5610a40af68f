#include "sampler/dialects/fields.h"

#include <algorithm>
#include <cmath>
#include <type_traits>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "sampler/dialects.h"
#include "sampler/dialects/values.h"

namespace kbt {
namespace internal {

const Field* FindField(std::string_view name) {
  const auto found = std::ranges::find(Fields(), name, &Field::name);
  return found == Fields().end() ? nullptr : &*found;
}

absl::Status UnknownOption(std::string_view name) {
  return Refuse("unknown option ", Describe(name), "; another engine's request needs its dialect");
}

absl::Status SetField(Options& options, const Field& field, const Json& value) {
  return std::visit(
      [&](auto member) -> absl::Status {
        auto read = Options().*member;
        if (!value.is_null()) KBT_RETURN_IF_ERROR(FromJson(value, read));
        options.*member = std::move(read);
        return absl::OkStatus();
      },
      field.member);
}

}  // namespace internal

namespace {

using internal::Field;
using internal::Json;

template <class T>
Json AsJson(const T& value) {
  if constexpr (std::is_same_v<T, Stage>) {
    return StageName(value);
  } else if constexpr (requires { value.bias; }) {
    const auto& [key, bias] = value;
    return Json::array({key, bias == -INFINITY ? Json("-inf") : Json(bias)});
  } else if constexpr (requires { *value; }) {
    return value ? AsJson(*value) : Json();
  } else if constexpr (std::ranges::range<T>) {
    Json list = Json::array();
    for (const auto& item : value) list.push_back(AsJson(item));
    return list;
  } else {
    return value;
  }
}

Json ValueOf(const Options& options, const Field& field) {
  return std::visit([&](auto member) { return AsJson(options.*member); }, field.member);
}

template <class T>
constexpr std::string_view FormOf(T Options::* /*member*/) {
  using Ids = std::vector<Token>;
  if (std::is_convertible_v<T, std::optional<Ids>>) return "ID,ID,...";
  if (std::is_same_v<T, std::vector<Stage>>) return "STAGE,STAGE,...";
  if (std::is_same_v<T, std::vector<TokenBias>>) return "ID=BIAS,...";
  if (std::is_same_v<T, std::vector<Ids>>) return "[[ID,...],...]";
  if (std::is_same_v<T, std::vector<SequenceBias>>) return "[[[ID,...],BIAS],...]";
  if (std::is_same_v<T, bool>) return "BOOL";
  return std::is_same_v<T, double> || std::is_same_v<T, std::optional<double>> ? "NUMBER"
                                                                               : "INTEGER";
}

std::string_view FormOf(const Field& field) {
  return std::visit([](auto member) { return FormOf(member); }, field.member);
}

// People type ".5", "-inf" and top_k, none of which is JSON.
Json WordToJson(std::string_view text) {
  text = absl::StripAsciiWhitespace(text);
  if (auto json = internal::ParseJson(text); json.ok()) return *std::move(json);
  if (double number; absl::SimpleAtod(text, &number)) return number;
  return text;
}

absl::StatusOr<Json> TextToJson(std::string_view text, std::string_view form) {
  text = absl::StripAsciiWhitespace(text);
  if (text.starts_with('[') || text.starts_with('{')) return internal::ParseJson(text);
  if (!form.ends_with("...") || text == "null") return WordToJson(text);
  Json list = Json::array();
  for (const std::string_view item :
       absl::StrSplit(text, absl::ByAnyChar(", "), absl::SkipEmpty())) {
    const size_t equals = item.find_first_of("=:");
    list.push_back(equals == item.npos ? WordToJson(item)
                                       : Json::array({WordToJson(item.substr(0, equals)),
                                                      WordToJson(item.substr(equals + 1))}));
  }
  return list;
}

}  // namespace

std::string ToJson(const Options& options) {
  Json object = {{"version", internal::kOptionsFormat}};
  const Options defaults;
  for (const Field& field : internal::Fields()) {
    Json value = ValueOf(options, field);
    if (value != ValueOf(defaults, field)) object[field.name] = std::move(value);
  }
  return object.dump();
}

std::vector<OptionInfo> DescribeOptions() {
  std::vector<OptionInfo> all;
  for (const Field& field : internal::Fields()) {
    const Json value = ValueOf({}, field);
    const std::string shown = value.empty()       ? ""
                              : value.is_number() ? absl::StrCat(value.get<double>())
                                                  : value.dump();
    all.push_back({field.name, FormOf(field), field.bounds.ToString(), shown, field.help});
  }
  return all;
}

absl::Status SetOption(Options& options, std::string_view name, std::string_view text) {
  const Field* field = internal::FindField(name);
  if (field == nullptr) return internal::UnknownOption(name);
  const absl::StatusOr<Json> value = TextToJson(text, FormOf(*field));
  return internal::Within(value.ok() ? internal::SetField(options, *field, *value) : value.status(),
                          name);
}

}  // namespace kbt
