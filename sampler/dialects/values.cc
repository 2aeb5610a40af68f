#include "sampler/dialects/values.h"

#include <cmath>
#include <limits>

#include "absl/strings/numbers.h"
#include "sampler/internal/rules/option_table.h"

namespace kbt::internal {
namespace {

template <class Integer>
absl::Status IntegerFromJson(const Json& value, Integer& out) {
  const auto take = [&](auto number) {
    if (!std::in_range<Integer>(number)) return false;
    out = static_cast<Integer>(number);
    return true;
  };
  // Clients whose only number type is a double send 40.0.
  const double number = value.is_number_float() ? value.get<double>() : NAN;
  const bool whole =
      value.is_number_integer() || (number == std::trunc(number) && std::abs(number) <= 0x1p53);
  if (whole &&
      (value.is_number_unsigned() ? take(value.get<uint64_t>()) : take(value.get<int64_t>()))) {
    return absl::OkStatus();
  }
  using Limits = std::numeric_limits<Integer>;
  if (!whole) return Expected("a whole number", value);
  return Expected(absl::StrCat("a number from ", Limits::min(), " to ", Limits::max()), value);
}

template <class Key>
absl::Status PairFromJson(const Json& value, Key& key, double& bias) {
  if (!value.is_array() || value.size() != 2)
    return Expected("pairs, each with its bias second", value);
  KBT_RETURN_IF_ERROR(FromJson(value[0], key));
  return BiasFromJson(value[1], bias);
}

}  // namespace

absl::Status Expected(std::string_view kind, const Json& value) {
  return Refuse("expected ", kind, "; got ", Describe(value));
}

absl::Status FromJson(const Json& value, bool& out) {
  if (!value.is_boolean()) return Expected("true or false", value);
  out = value.get<bool>();
  return absl::OkStatus();
}

absl::Status FromJson(const Json& value, double& out) {
  if (!value.is_number()) return Expected("a number", value);
  out = value.get<double>();
  return absl::OkStatus();
}

absl::Status FromJson(const Json& value, Token& out) {
  return value.is_string() ? Expected(kIdsNotText, value) : IntegerFromJson(value, out);
}

absl::Status FromJson(const Json& value, int64_t& out) { return IntegerFromJson(value, out); }
absl::Status FromJson(const Json& value, uint64_t& out) { return IntegerFromJson(value, out); }

absl::Status FromJson(const Json& value, std::string& out) {
  if (!value.is_string())
    return Refuse("expected text; got a JSON ", value.type_name());  // It may be a key.
  out = value.get<std::string>();
  return absl::OkStatus();
}

absl::Status FromJson(const Json& value, Stage& out) {
  KBT_ASSIGN_OR_RETURN(
      out, StageNamed(value.is_string() ? value.get<std::string>() : "", DescribeName(value)));
  return absl::OkStatus();
}

absl::Status BiasFromJson(const Json& value, double& out) {
  if (value != "-inf" && value != false) return FromJson(value, out);
  out = -INFINITY;
  return absl::OkStatus();
}

absl::Status FromJson(const Json& value, TokenBias& out) {
  return PairFromJson(value, out.id, out.bias);
}

absl::Status FromJson(const Json& value, SequenceBias& out) {
  return PairFromJson(value, out.ids, out.bias);
}

absl::Status FromJson(const Json& value, BreakerSet& out) {
  if (!value.is_array() || value.size() != 2)
    return Expected("pairs, each of first ids and of tails", value);
  KBT_RETURN_IF_ERROR(FromJson(value[0], out.firsts));
  return FromJson(value[1], out.tails);
}

absl::Status FromJson(const Json& value, std::vector<TokenBias>& out) {
  if (!value.is_object()) return FromJson<TokenBias>(value, out);
  out.clear();
  for (const auto& [id, bias] : value.items()) {
    TokenBias& entry = out.emplace_back();
    if (!absl::SimpleAtoi(id, &entry.id))
      return Refuse("expected a token id; got ", DescribeName(id));
    KBT_RETURN_IF_ERROR(BiasFromJson(bias, entry.bias));
  }
  return absl::OkStatus();
}

}  // namespace kbt::internal
