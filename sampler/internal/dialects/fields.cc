#include "sampler/internal/dialects/fields.h"

#include <algorithm>
#include <cmath>
#include <type_traits>

#include "sampler/dialects.h"
#include "sampler/internal/dialects/values.h"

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

}  // namespace

const Field* FindField(std::string_view name) {
  const auto found = std::ranges::find(Fields(), name, &Field::name);
  return found == Fields().end() ? nullptr : &*found;
}

absl::Status UnknownOption(std::string_view name) {
  return Refuse("unknown option ", Describe(name), "; another engine's request needs its dialect");
}

Json ValueOf(const Options& options, const Field& field) {
  return std::visit([&](auto member) { return AsJson(options.*member); }, field.member);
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

std::string ToJson(const Options& options) {
  internal::Json object = {{"version", internal::kOptionsFormat}};
  const Options defaults;
  for (const internal::Field& field : internal::Fields()) {
    internal::Json value = ValueOf(options, field);
    if (value != ValueOf(defaults, field)) object[field.name] = std::move(value);
  }
  return object.dump();
}

}  // namespace kbt
