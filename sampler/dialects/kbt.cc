// kbt's own dialect: the fields of Options, by name.

#include "sampler/dialects/fields.h"
#include "sampler/dialects/readers.h"

namespace kbt::internal {
namespace {

absl::Status SetOne(std::string_view key, const Json& value, Options& o) {
  if (key == "version") {
    for (int version = 1; version <= kLatestFormat; ++version) {
      if (value.is_null() || value == version) return absl::OkStatus();
    }
    return Refuse("version: this kbt reads options up to version ", kLatestFormat, "; got ",
                  Describe(value));
  }
  if (key == "watermark_key") return absl::OkStatus();  // ReadWatermarkKey has seen to it.
  const Field* field = FindField(key);
  return field ? Within(SetField(o, *field, value), key) : UnknownOption(key);
}

}  // namespace

void ReadKbt(Request& request, Options& o) {
  for (const Json* object : {&request.defaults(), &request.object()}) {
    for (const auto& [key, value] : object->get_ref<const Json::object_t&>()) {
      if (key == "kbt") continue;
      request.Keep(SetOne(key, value, o));
      if (request.status().ok()) request.Take(key);
    }
  }
}

void ReadAdditions(Request& request, Options& o) {
  for (const std::string_view key : {"vocab_size", "sequence", "mask_floor"}) {
    // The first two are common words, which a request may use for something else.
    if (const Json* value = request.Find(key); value && (value->is_number() || key == "mask_floor"))
      request.Keep(SetOne(key, *request.Take(key), o));
  }
  request.Take("kbt");
  for (const Json* object : {&request.defaults(), &request.object()}) {
    const auto own = object->find("kbt");
    if (own == object->end() || own->is_null()) continue;
    if (!own->is_object()) return request.Fail("kbt", Expected("an object", *own).message());
    for (const auto& [key, value] : own->get_ref<const Json::object_t&>()) {
      const bool is_overridden =
          object != &request.object() && request.WasTaken(key) && request.object().contains(key);
      if (!is_overridden) request.Check("kbt", SetOne(key, value, o));
    }
  }
}

}  // namespace kbt::internal
