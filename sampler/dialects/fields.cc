#include "sampler/dialects/fields.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <type_traits>
#include <utility>

#include "absl/strings/ascii.h"
#include "sampler/dialects.h"
#include "sampler/dialects/values.h"
#include "sampler/internal/rules/policy.h"
#include "sampler/internal/rules/watermark.h"

namespace kbt {
namespace internal {
namespace {

template <class T>
Json AsJson(const T& value) {
  if constexpr (std::is_same_v<T, Stage>) {
    return StageName(value);
  } else if constexpr (requires { value.bias; }) {
    const auto& [key, bias] = value;
    return Json::array({key, bias == -INFINITY ? Json("-inf") : Json(bias)});
  } else if constexpr (std::is_same_v<T, BreakerSet>) {
    return Json::array({AsJson(value.firsts), AsJson(value.tails)});
  } else if constexpr (std::is_same_v<T, HostOptions>) {
    return value.policy ? std::move(ParseObject(value.policy->record)->root) : Json();
  } else if constexpr (std::is_same_v<T, std::optional<std::string>>) {
    return value ? Json(*value) : Json();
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

// Levenshtein's, a row at a time.
size_t EditDistance(std::string_view a, std::string_view b) {
  std::vector<size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char c : a) {
    size_t diagonal = row[0]++;
    for (size_t j = 1; j < row.size(); ++j) {
      const size_t replaced = diagonal + (c == b[j - 1] ? 0 : 1);
      diagonal = std::exchange(row[j], std::min({replaced, row[j] + 1, row[j - 1] + 1}));
    }
  }
  return row.back();
}

}  // namespace

absl::Status UnknownOption(std::string_view name) {
  const std::string typed = absl::AsciiStrToLower(name.substr(0, 64));
  const auto distance = [&](const Field& field) { return EditDistance(typed, field.name); };
  const Field& nearest = *std::ranges::min_element(Fields(), {}, distance);
  if (distance(nearest) <= std::min<size_t>(2, typed.size() / 3))
    return Refuse("unknown option ", DescribeName(name), "; did you mean ", nearest.name, "?");
  return Refuse(
      "unknown option ", DescribeName(name),
      "; docs/options.md has kbt's names, and another engine's request needs its dialect");
}

Json ValueOf(const Options& options, const Field& field) {
  return std::visit([&](auto member) { return AsJson(options.*member); }, field.member);
}

absl::Status SetField(Options& options, const Field& field, const Json& value) {
  if (value.is_null()) {
    ClearField(field, options);
    return absl::OkStatus();
  }
  return std::visit(
      [&](auto member) -> absl::Status {
        std::remove_reference_t<decltype(options.*member)> read = {};
        KBT_RETURN_IF_ERROR(FromJson(value, read));
        options.*member = std::move(read);
        return absl::OkStatus();
      },
      field.member);
}

}  // namespace internal

std::string ToJson(const Options& options) {
  internal::Document document;
  document.root["version"] = internal::kLatestFormat;
  for (const internal::Field& field : internal::Fields()) {
    if (IsSet(options, field) && field.name != "watermark_key")
      document.root[field.name] = ValueOf(options, field);
  }
  if (const auto fingerprint = internal::KeyFingerprint(options))
    document.root["watermark_fingerprint"] = *fingerprint;
  return document.root.dump();
}

}  // namespace kbt
