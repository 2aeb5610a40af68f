#include "sampler/dialects/host.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <mutex>

#include "absl/strings/match.h"
#include "sampler/dialects/fields.h"
#include "sampler/dialects/limits.h"
#include "sampler/dialects/values.h"

namespace kbt::internal {
namespace {

// Adaptive-p, or a repetition penalty under 1, could lift any finite bias.
constexpr double kBiasThatBans = -100;

absl::Status GatherLimits(Host& host) {
  Options& limits = host.limits;
  limits.banned_sequences_see_prompt = false;
  for (Layer* layer : {&host.own, &host.overrides}) {
    KBT_RETURN_IF_ERROR(layer->MoveTo({}));
    KBT_RETURN_IF_ERROR(Narrow(layer->values, limits));
    std::erase_if(layer->named, [&](const Field* field) {
      if (IsLimit(*field)) ClearField(*field, layer->values);
      return IsLimit(*field);
    });
  }
  limits.skips_absent_ids = true;  // Each request's options say whether the ids must fit.
  KBT_RETURN_IF_ERROR(Validate(limits));
  limits.skips_absent_ids = false;

  const auto prepare = [](auto& biases) {
    for (auto& entry : biases) entry.bias = entry.bias <= kBiasThatBans ? -INFINITY : entry.bias;
    std::ranges::stable_sort(biases, {}, kLastId);
  };
  prepare(limits.logit_bias);
  prepare(limits.sequence_bias);
  std::ranges::stable_sort(limits.banned_sequences, {}, kLastId);
  if (limits.allowed_token_ids) host.allowed = PackMask(*limits.allowed_token_ids);
  host.bans = Bans(limits);
  host.highest_id = HighestId(limits);
  host.digest = Digest(limits);
  return absl::OkStatus();
}

// What binds a later update, in the form of defaults. Empty if nothing does.
std::string RecordOf(const Host& host) {
  Document record;
  for (const Field& field : Fields()) {
    if (IsLimit(field) && IsSet(host.limits, field))
      record.root[kOwn][field.name] = ValueOf(host.limits, field);
    if (host.overrides.named.contains(&field) && IsOrdinary(field))
      record.root[kOverrides][field.name] = ValueOf(host.overrides.values, field);
  }
  if (record.root.is_null()) return "";
  const auto is_long = [](const std::vector<Token>& ids) { return ids.size() > 1; };
  if (!host.limits.banned_sequences_see_prompt &&
      std::ranges::any_of(host.limits.banned_sequences, is_long)) {
    record.root[kOwn]["banned_sequences_see_prompt"] = false;
  }
  for (const char* name : {"reasoning_start", "reasoning_message", "reasoning_end"}) {
    if (host.own.Names(name)) record.root[kOwn][name] = ValueOf(host.own.values, *FindField(name));
  }
  return record.root.dump();
}

absl::StatusOr<std::shared_ptr<const Host>> ReadHost(std::string_view json, bool is_own_dialect) {
  auto host = std::make_shared<Host>();
  host->text = json;
  host->is_own_dialect = is_own_dialect;
  KBT_ASSIGN_OR_RETURN(host->defaults, ParseSamplingKeys(json, is_own_dialect));
  for (const std::string& key : host->defaults.others) {  // A typo must not drop a key or a limit.
    if (key.starts_with("kbt") || (key.starts_with("wat") && absl::EndsWithIgnoreCase(key, "key")))
      return Refuse(DescribeName(key), " is not kbt, kbt_overrides or watermark_key");
  }
  const Json& object = host->defaults.document.root;
  KBT_RETURN_IF_ERROR(is_own_dialect ? host->own.Read(object)
                                     : host->own.ReadAdditions(object, /*is_hosts=*/true));
  KBT_RETURN_IF_ERROR(host->own.ReadUnder(object, kOwn));
  KBT_RETURN_IF_ERROR(host->overrides.ReadUnder(object, kOverrides));
  host->overrides.nulls.clear();  // The record has the defaults that they stand for.
  KBT_RETURN_IF_ERROR(GatherLimits(*host));
  host->record = RecordOf(*host);
  return host;
}

}  // namespace

absl::StatusOr<std::shared_ptr<const Host>> Host::Of(std::string_view json, bool is_own_dialect) {
  if (json.empty()) return Of(Options());
  using Latest = std::array<std::shared_ptr<const Host>, 4>;
  static std::mutex mutex;
  static auto& latest = *new Latest;  // Outlives every thread.
  std::unique_lock lock(mutex);
  const Latest known = latest;
  lock.unlock();
  const auto found = std::ranges::find_if(known, [&](const auto& host) {
    return host && host->is_own_dialect == is_own_dialect && host->text == json;
  });
  KBT_ASSIGN_OR_RETURN(const std::shared_ptr<const Host> host,
                       found == known.end() ? ReadHost(json, is_own_dialect) : *found);
  lock.lock();
  const auto place = std::find(latest.begin(), latest.end() - 1, host);
  std::shift_right(latest.begin(), place + 1, 1);
  return latest[0] = host;
}

std::shared_ptr<const Host> Host::Of(const Options& options) {
  static const auto& none = *new auto(ReadHost("{}", /*is_own_dialect=*/true).value());
  return PolicyOf(options) ? std::static_pointer_cast<const Host>(options.host_options.policy)
                           : none;
}

bool Host::LeavesOpen(std::string_view option,
                      std::initializer_list<std::string_view> details) const {
  return IsSet(overrides.values, *FindField(option)) &&
         std::ranges::none_of(details,
                              [&](auto name) { return own.Names(name) || overrides.Names(name); });
}

absl::Status FromJson(const Json& value, HostOptions& out) {
  if (!value.is_object()) return Expected("an object", value);
  for (const Json& layer : value) {  // Each level would read all that lies under it again.
    if (layer.contains("host_policy") || layer.contains("host_options"))
      return Refuse("one policy cannot hold another");
  }
  if (value.size() > value.count(kOwn) + value.count(kOverrides))
    return Refuse("expected only the keys kbt and kbt_overrides");
  KBT_ASSIGN_OR_RETURN(const auto host, ReadHost(value.dump(), /*is_own_dialect=*/true));
  if (!host->record.empty()) out.policy = host;
  return absl::OkStatus();
}

}  // namespace kbt::internal
