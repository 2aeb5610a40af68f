#include "sampler/dialects/flags.h"

#include <type_traits>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "sampler/dialects/fields.h"
#include "sampler/internal/base/status.h"

namespace kbt::internal {
namespace {

template <class T>
constexpr std::string_view FormOf(T Options::* /*member*/) {
  using Ids = std::vector<Token>;
  if (std::is_convertible_v<T, std::optional<Ids>>) return "ID,ID,...";
  if (std::is_same_v<T, std::vector<Stage>>) return "STAGE,STAGE,...";
  if (std::is_same_v<T, std::vector<TokenBias>>) return "ID=BIAS,...";
  if (std::is_same_v<T, std::vector<Ids>>) return "[[ID,...],...]";
  if (std::is_same_v<T, std::vector<SequenceBias>>) return "[[[ID,...],BIAS],...]";
  if (std::is_same_v<T, std::vector<BreakerSet>>) return "[[[ID,...],[[ID,...],...]],...]";
  if (std::is_same_v<T, std::optional<std::string>>) return "TEXT";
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
  if (auto json = ParseJson(text); json.ok()) return std::move(json->root);
  if (double number; absl::SimpleAtod(text, &number)) return number;
  return text;
}

absl::StatusOr<Json> TextToJson(std::string_view text, std::string_view form) {
  if (form == "TEXT") return Json(text);
  text = absl::StripAsciiWhitespace(text);
  if (text.starts_with('[') || text.starts_with('{')) {
    KBT_ASSIGN_OR_RETURN(Document document, ParseJson(text));
    return std::move(document.root);
  }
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

std::vector<OptionInfo> DescribeOptions() {
  std::vector<OptionInfo> all;
  for (const Field& field : Fields()) {
    if (field.role == Role::kRecord) continue;
    const Json value = ValueOf({}, field);
    const std::string shown = value.empty()       ? ""
                              : value.is_number() ? absl::StrCat(value.get<double>())
                                                  : value.dump();
    all.push_back({field.name, FormOf(field), field.bounds.ToString(), shown, field.help});
  }
  return all;
}

absl::Status SetOption(Options& options, std::string_view name, std::string_view text) {
  const Field* field = FindField(name);
  if (field == nullptr) return UnknownOption(name);
  const absl::StatusOr<Json> value = TextToJson(text, FormOf(*field));
  return Within(value.ok() ? SetField(options, *field, *value) : value.status(), name);
}

}  // namespace kbt::internal
