#include "sampler/dialects/layer.h"

#include <utility>

#include "sampler/dialects/fields.h"
#include "sampler/dialects/limits.h"
#include "sampler/internal/rules/policy.h"

namespace kbt::internal {

absl::Status Layer::Set(std::string_view key, const Json& value) {
  if (key == "version") {
    for (int version = 1; version <= kLatestFormat; ++version) {
      if (value.is_null() || value == version) return absl::OkStatus();
    }
    return Refuse("version: this kbt reads options up to version ", kLatestFormat, "; got ",
                  Describe(value));
  }
  const Field* field = FindField(key == "host_options" ? "host_policy" : key);
  if (field == nullptr) return UnknownOption(key);
  named.insert(field);
  if (value.is_null()) nulls.insert(field);
  return Within(SetField(values, *field, value), key);
}

absl::Status Layer::Read(const Json& object) {
  for (const auto& [key, value] : object.items()) {
    if (key != kOwn && key != kOverrides) KBT_RETURN_IF_ERROR(Set(key, value));
  }
  // Version 3 had this name for the policy, and had added the host's biases to the request's.
  if (object.contains("host_options") && PolicyOf(values))
    TakeOutBiases(PolicyOf(values)->limits, values);
  return absl::OkStatus();
}

absl::Status Layer::ReadUnder(const Json& outer, const char* key) {
  const auto object = outer.find(key);
  if (object == outer.end() || object->is_null()) return absl::OkStatus();
  if (!object->is_object()) return Refuse(key, ": expected an object; got ", Describe(*object));
  for (const char* inner : {kOwn, kOverrides}) {
    if (object->contains(inner)) return Within(UnknownOption(inner), key);
  }
  return Within(Read(*object), key);
}

absl::Status Layer::ReadAdditions(const Json& object, bool is_hosts) {
  for (const auto& [key, value] : object.get_ref<const Json::object_t&>()) {
    const bool is_common_word = key == "vocab_size" || key == "sequence";
    const bool is_limit = key == "mask_floor" || (is_hosts && key == "allowed_token_ids");
    if (is_common_word ? value.is_number() : is_limit ? !value.is_null() : key == "watermark_key") {
      KBT_RETURN_IF_ERROR(Set(key, value));
      additions.push_back(key);
    }
  }
  return absl::OkStatus();
}

absl::Status Layer::MoveTo(const HostOptions& host) {
  const HostOptions stored = std::exchange(values.host_options, {});
  if (!stored.policy || stored == host) return absl::OkStatus();
  for (const Field& field : Fields()) {
    if (IsLimit(field) && IsSet(stored.policy->limits, field)) named.insert(&field);
  }
  return Narrow(stored.policy->limits, values);
}

void Layer::Replace(const Field& field, Options& o) const {
  constexpr std::pair<std::string_view, std::string_view> kRivals[] = {
      {"target_entropy", "temperature"},
      {"target_entropy", "dynatemp_range"},
      {"dynatemp_range", "target_entropy"},
      {"mirostat", "adaptive_target"},
      {"adaptive_target", "mirostat"}};
  CopyField(field, values, o);
  const auto turn_off = [&](std::string_view name) {
    if (!Names(name)) ClearField(*FindField(name), o);
  };
  for (const auto& [name, rival] : kRivals) {
    if (field.name == name && IsSet(o, field)) turn_off(rival);
  }
  if (field.name == "temperature" && !nulls.contains(&field)) turn_off("target_entropy");
  if (field.name == "dry_sequence_breakers") turn_off("dry_breaker_sets");
  if (field.name == "reasoning_end") turn_off("reasoning_other_ends");
}

}  // namespace kbt::internal
