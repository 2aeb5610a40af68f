#include "sampler/dialects/merge.h"

#include <algorithm>
#include <set>
#include <string_view>
#include <utility>

#include "sampler/dialects/fields.h"
#include "sampler/dialects/flags.h"
#include "sampler/dialects/limits.h"
#include "sampler/dialects/readers.h"

namespace kbt::internal {
namespace {

constexpr char kOwn[] = "kbt";
constexpr char kOverrides[] = "kbt_overrides";
constexpr char kKey[] = "watermark_key";

// Some of kbt's own options, from one owner.
struct Layer {
  bool Names(std::string_view name) const { return named.contains(FindField(name)); }

  absl::Status Set(std::string_view key, const Json& value) {
    if (key == "version") {
      for (int version = 1; version <= kLatestFormat; ++version) {
        if (value.is_null() || value == version) return absl::OkStatus();
      }
      return Refuse("version: this kbt reads options up to version ", kLatestFormat, "; got ",
                    Describe(value));
    }
    const Field* field = FindField(key);
    if (field == nullptr) return UnknownOption(key);
    named.insert(field);
    return Within(SetField(values, *field, value), key);
  }

  // Those of the object under this key, if there is one.
  absl::Status SetAll(const Json& outer, const char* key) {
    const auto object = outer.find(key);
    if (object == outer.end() || object->is_null()) return absl::OkStatus();
    if (!object->is_object())  // Its value is not shown, since it could hold a key.
      return Refuse(key, ": expected an object; got a JSON ", object->type_name());
    for (const auto& [name, value] : object->items())
      KBT_RETURN_IF_ERROR(Within(Set(name, value), key));
    return absl::OkStatus();
  }

  Options values;
  std::set<const Field*> named;
};

// Whether a key at the top level of another engine's request, or of its defaults, is kbt's own.
bool IsAddition(std::string_view key, const Json& value, bool is_hosts) {
  if (key == "vocab_size" || key == "sequence") return value.is_number();  // Common words.
  if (key == kKey) return true;
  return !value.is_null() && (key == "mask_floor" || (is_hosts && key == "allowed_token_ids"));
}

absl::StatusOr<Layer> ReadLayer(Request& request, const Json& object, bool is_own_dialect) {
  const bool is_hosts = &object == &request.defaults();
  Layer layer;
  for (const auto& [key, value] : object.get_ref<const Json::object_t&>()) {
    if (key == kOwn || key == kOverrides) continue;
    if (!is_own_dialect && !IsAddition(key, value, is_hosts)) continue;
    KBT_RETURN_IF_ERROR(layer.Set(key, value));
    request.Take(key);
  }
  KBT_RETURN_IF_ERROR(layer.SetAll(object, kOwn));
  request.Take(kOwn);
  return layer;
}

// Whether the stronger layer's value simply replaces the weaker's.
bool IsOrdinary(const Field& field) {
  return !IsLimit(field.name) && field.name != kKey && field.role != Role::kRecord;
}

absl::Status ChooseKey(const Layer& asked, const Layer& host, const Layer& overrides, Options& o) {
  // Even the right key is refused, or a client could test its guesses.
  if (asked.Names(kKey))
    return Refuse(kKey, ": a request cannot set or clear it; the host gives it in the defaults");
  for (const Options* given : {&host.values, &overrides.values}) {
    if (given->watermark_key) o.watermark_key = given->watermark_key;
    if (given->watermark_fingerprint) o.watermark_fingerprint = given->watermark_fingerprint;
  }
  // Stored options that come back as a request must not go on unmarked.
  if (!o.watermark_key && !o.watermark_fingerprint)
    o.watermark_fingerprint = asked.values.watermark_fingerprint;
  return absl::OkStatus();
}

void ReadEngineKeys(Request& request, ReadEngine read_engine, const Layer& host, Options& o) {
  // Without do_sample, a temperature of the host's tells transformers' reader that this samples.
  const Json* const temperature = request.Find("temperature");
  if (host.Names("temperature") && !request.Find("do_sample") &&
      !(temperature && *temperature == 0))
    o.temperature = host.values.temperature;
  read_engine(request, o);
}

// Whether the engine's keys in the request set this option, by any name.
bool EngineSets(const Request& request, std::string_view option, const Layer& host) {
  constexpr std::pair<std::string_view, std::string_view> kOtherNames[] = {
      {"repetition_penalty", "repeat_penalty"},
      {"repetition_window", "repeat_last_n"},
      {"frequency_window", "repeat_last_n"},
      {"presence_window", "repeat_last_n"},
      {"dry_window", "dry_penalty_last_n"},
      {"dry_breaker_sets", "dry_sequence_breakers"},
      {"order", "samplers"},
      {"mirostat", "mirostat_mode"},
      {"min_new_tokens", "min_tokens"},
      {"target_entropy", "temperature"},
      {"reasoning_budget", "reasoning_budget_tokens"},
      {"reasoning_budget", "thinking_budget_tokens"},
      {"reasoning_budget", "thinking_token_budget"},
      {"reasoning_start", "reasoning_budget_start_tag"},
      {"reasoning_end", "reasoning_budget_end_tag"},
      {"reasoning_end", "reasoning_budget_end_tags"},
      {"reasoning_other_ends", "reasoning_budget_end_tags"},
      {"reasoning_message", "reasoning_budget_message"}};
  if (request.Names("do_sample") &&
      (option == "temperature" || option == "target_entropy" || option == "dynatemp_range") &&
      (request.object()["do_sample"] == false || host.values.temperature == 0)) {
    return true;
  }
  return request.Names(option) || std::ranges::any_of(kOtherNames, [&](auto names) {
           return names.first == option && request.Names(names.second);
         });
}

// Sets one option, and turns off a weaker layer's option that does the same job in another way.
void Replace(const Layer& layer, const Field& field, Options& o) {
  constexpr std::pair<std::string_view, std::string_view> kRivals[] = {
      {"target_entropy", "temperature"},
      {"target_entropy", "dynatemp_range"},
      {"mirostat", "adaptive_target"},
      {"adaptive_target", "mirostat"}};
  CopyField(field, layer.values, o);
  const auto turn_off = [&](std::string_view name) {
    if (!layer.Names(name)) CopyField(*FindField(name), {}, o);
  };
  for (const auto& [name, rival] : kRivals) {
    if (field.name == name && IsSet(o, field)) turn_off(rival);
  }
  if (field.name == "temperature" && IsSet(o, field)) turn_off("target_entropy");
  if (field.name == "dry_sequence_breakers") turn_off("dry_breaker_sets");
  if (field.name == "reasoning_end") turn_off("reasoning_other_ends");
}

// A new request's lists join those of its engine's keys. An update's replace the earlier ones.
absl::Status ApplyRequest(const Layer& asked, bool is_update, Options& o) {
  Options joining;
  for (const Field* field : asked.named) {
    if (field->role == Role::kRecord) continue;
    if (IsLimit(field->name) && !is_update && IsSet(o, *field) && IsSet(asked.values, *field)) {
      CopyField(*field, asked.values, joining);
    } else {
      Replace(asked, *field, o);
    }
  }
  joining.banned_sequences_see_prompt = o.banned_sequences_see_prompt;
  return Narrow(joining, o);
}

// What binds a later update, in the form of defaults. Empty if nothing does.
std::string RecordOf(const Layer& host, const Layer& overrides) {
  Document record;
  Json& own = record.root[kOwn];
  for (const Field* field : host.named) {
    if (IsLimit(field->name) && IsSet(host.values, *field))
      own[field->name] = ValueOf(host.values, *field);
  }
  for (const Field* field : overrides.named) {
    if (field->name != kKey && field->role != Role::kRecord)
      record.root[kOverrides][field->name] = ValueOf(overrides.values, *field);
  }
  if (own.is_null() && !record.root.contains(kOverrides)) return "";
  for (const char* name : {"banned_sequences_see_prompt", "reasoning_message", "reasoning_end"}) {
    if (host.Names(name)) own[name] = ValueOf(host.values, *FindField(name));
  }
  if (own.is_null()) record.root.erase(kOwn);
  return record.root.dump();
}

// In an engine that is greedy unless it is told to sample, a cut alone does nothing.
void PassOverIdleStages(const Layer& layer, std::string_view prefix, Request& request) {
  if (layer.Names("temperature")) return;
  for (const Field* field : layer.named) {
    if (field->role == Role::kStage && IsSet(layer.values, *field))
      request.PassOver(absl::StrCat(prefix, field->name));
  }
}

}  // namespace

absl::Status Merge(Request& request, ReadEngine read_engine, Options& o) {
  const bool is_update = request.is_update();
  KBT_ASSIGN_OR_RETURN(Layer asked, ReadLayer(request, request.object(), !read_engine));
  KBT_ASSIGN_OR_RETURN(
      const Layer host,
      Within(ReadLayer(request, request.defaults(), !read_engine), "the defaults"));
  Layer overrides;
  KBT_RETURN_IF_ERROR(overrides.SetAll(request.defaults(), kOverrides));
  request.Take(kOverrides);
  if (request.object().contains(kOverrides)) return Refuse(kOverrides, " belongs in the defaults");
  KBT_RETURN_IF_ERROR(ChooseKey(asked, host, overrides, o));

  Options limits = host.values;
  KBT_RETURN_IF_ERROR(Narrow(overrides.values, limits));
  o.host_options = RecordOf(host, overrides);
  // Options in use, and options that a reading gave, have the host's biases in them already.
  if (is_update) TakeOutBiases(limits, o);
  if (asked.values.host_options == o.host_options) TakeOutBiases(limits, asked.values);

  if (read_engine) ReadEngineKeys(request, read_engine, host, o);
  KBT_RETURN_IF_ERROR(request.status());
  for (const Field* field : host.named) {
    const bool is_beaten = is_update || (read_engine && EngineSets(request, field->name, host));
    if (IsOrdinary(*field) && !is_beaten) Replace(host, *field, o);
  }
  KBT_RETURN_IF_ERROR(ApplyRequest(asked, is_update, o));
  for (const Field* field : overrides.named) {
    if (IsOrdinary(*field)) Replace(overrides, *field, o);
  }
  // A host that asks for greedy decoding gets it.
  if (overrides.Names("temperature") && o.temperature == 0)
    o.dynatemp_range = overrides.values.dynatemp_range;
  KBT_RETURN_IF_ERROR(Narrow(limits, o));
  // A request that narrows the vocabulary need not know which ids the host has named.
  if (o.vocab_size != limits.vocab_size) o.skips_absent_ids |= HighestId(limits) >= o.vocab_size;
  ReadOpening(request, o);
  KBT_RETURN_IF_ERROR(request.status());
  FitBudgetTo(request.vocabulary(), o);
  KBT_RETURN_IF_ERROR(Validate(o));

  if (o.temperature == 0 && o.dynatemp_range == 0 && request.WasTaken("do_sample") && !is_update) {
    PassOverIdleStages(host, "defaults.kbt.", request);
    PassOverIdleStages(asked, "kbt.", request);
  }
  Options hosts = host.values;
  for (const Field* field : overrides.named) CopyField(*field, overrides.values, hosts);
  return CheckForcedTokens(limits, hosts, o);
}

absl::StatusOr<Options> ReadOwnOptions(const Json& object) {
  Layer nested;
  KBT_RETURN_IF_ERROR(nested.SetAll(object, kOwn));
  if (nested.Names(kKey)) return Refuse(kKey, ": a \"kbt\" object cannot set or clear it");
  Layer layer;
  for (const auto& [key, value] : object.items()) {
    if (key != kOwn) KBT_RETURN_IF_ERROR(layer.Set(key, value));
  }
  for (const Field* field : nested.named) CopyField(*field, nested.values, layer.values);
  KBT_RETURN_IF_ERROR(Validate(layer.values));
  return std::move(layer.values);
}

absl::StatusOr<Options> AfterEdits(Options options) {
  KBT_ASSIGN_OR_RETURN(const Document record,
                       ParseObject(options.host_options.empty() ? "{}" : options.host_options));
  for (const Field& field : Fields()) {
    if (field.role == Role::kEdit && field.name != "reasoning_budget")
      CopyField(field, {}, options);
  }
  for (const char* key : {kOwn, kOverrides}) {
    Layer layer;
    KBT_RETURN_IF_ERROR(layer.SetAll(record.root, key));
    KBT_RETURN_IF_ERROR(Narrow(layer.values, options));
    TakeOutBiases(layer.values, options);
  }
  return options;
}

}  // namespace kbt::internal
