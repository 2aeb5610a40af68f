#include "sampler/dialects/merge.h"

#include <algorithm>
#include <string_view>
#include <utility>

#include "absl/strings/str_split.h"
#include "sampler/dialects/flags.h"
#include "sampler/dialects/limits.h"
#include "sampler/dialects/readers.h"

namespace kbt::internal {
namespace {

// Layer 4: the options that the engine's keys in the request have set in `o`, by any name.
Layer SetByEngineKeys(const Request& request, const Options& o) {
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
      {"loops_may_end_turn", "ignore_eos"},
      {"reasoning_budget", "reasoning_budget_tokens"},
      {"reasoning_budget", "thinking_budget_tokens"},
      {"reasoning_budget", "thinking_token_budget"},
      {"reasoning_start", "reasoning_budget_start_tag"},
      {"reasoning_end", "reasoning_budget_end_tag"},
      {"reasoning_end", "reasoning_budget_end_tags"},
      {"reasoning_other_ends", "reasoning_budget_end_tags"},
      {"reasoning_message", "reasoning_budget_message"}};
  Layer layer;
  const auto add = [&](std::string_view option) {
    const Field* field = FindField(option);
    if (field && IsOrdinary(*field) && layer.named.insert(field).second)
      CopyField(*field, o, layer.values);
  };
  for (const auto& item : request.object().items()) {
    if (request.Names(item.key())) add(item.key());
  }
  for (const auto& [option, key] : kOtherNames) {
    if (request.Names(key)) add(option);
  }
  if (request.Names("do_sample") &&
      (request.object()["do_sample"] == false || request.host()->own.values.temperature == 0)) {
    add("temperature");
    add("dynatemp_range");
  }
  return layer;
}

void ReplaceOrdinary(const Layer& layer, Options& o) {
  for (const Field* field : layer.named) {
    if (IsOrdinary(*field)) layer.Replace(*field, o);
  }
}

// Layers 2 to 4.
void ApplyDefaultsAndEngineKeys(Request& request, const Engine& engine, Options& o) {
  const Layer& own = request.host()->own;
  // Without do_sample, a temperature of the host's tells transformers' reader that this samples.
  const Json* const temperature = request.Find("temperature");
  if (!request.is_update() && own.Names("temperature") && !request.Find("do_sample") &&
      !(temperature && *temperature == 0)) {
    o.temperature = own.values.temperature;
  }
  if (engine.read) engine.read(request, o);
  const Layer sent = engine.read ? SetByEngineKeys(request, o) : Layer();
  if (!request.is_update()) ReplaceOrdinary(own, o);
  ReplaceOrdinary(sent, o);
}

// Layer 5. A new request's lists join those of its engine's keys. An update's replace the earlier.
absl::Status ApplyRequest(const Layer& asked, bool is_update, Options& o) {
  ReplaceOrdinary(asked, o);
  Options joining = {.banned_sequences_see_prompt = o.banned_sequences_see_prompt};
  for (const Field* field : asked.named) {
    const bool joins = !is_update && IsSet(o, *field) && IsSet(asked.values, *field);
    if (IsLimit(*field)) CopyField(*field, asked.values, joins ? joining : o);
  }
  return Narrow(joining, o);
}

// Layer 6. `unasked` has the options as they would be without the request.
void ApplyOverrides(const Request& request, const Options& unasked, Options& o) {
  constexpr std::pair<std::string_view, std::string_view> kDependsOn[] = {
      {"dynatemp_range", "dynatemp_exponent"},
      {"top_k", "top_k_keeps_ties"},
      {"top_p", "min_keep"},
      {"min_p", "min_keep"},
      {"typical_p", "min_keep"},
      {"epsilon_cutoff", "min_keep"},
      {"eta_cutoff", "min_keep"},
      {"xtc_probability", "min_keep xtc_threshold"},
      {"mirostat", "mirostat_tau mirostat_eta"},
      {"adaptive_target", "adaptive_decay"},
      {"repetition_penalty", "repetition_window repetition_sees_prompt penalties_before_biases"},
      {"frequency_penalty", "frequency_window frequency_sees_prompt"},
      {"presence_penalty", "presence_window presence_sees_prompt"},
      {"dry_multiplier", "dry_base dry_allowed_length dry_window dry_sees_prompt"}};
  const Layer& overrides = request.host()->overrides;
  const Options& fixed = overrides.values;
  const auto keep = [&](std::string_view names) {
    for (const std::string_view name : absl::StrSplit(names, ' '))
      CopyField(*FindField(name), unasked, o);
  };
  for (const auto& [name, details] : kDependsOn) {
    if (IsSet(fixed, *FindField(name))) keep(details);
  }
  if (overrides.Names("temperature"))
    o.dynatemp_range = fixed.temperature == 0 ? 0 : unasked.dynatemp_range;
  if (fixed.reasoning_budget >= 0) keep("reasoning_opening");
  // If the host has no tags, they are the request's to give.
  if (fixed.reasoning_budget >= 0 && !unasked.reasoning_start.empty()) keep("reasoning_start");
  if (fixed.reasoning_budget >= 0 && !unasked.reasoning_end.empty())
    keep("reasoning_end reasoning_other_ends");
  if (fixed.min_new_tokens > 0 || fixed.min_length > 0) {
    Unite(unasked.eos_token_ids, o.eos_token_ids);
    Unite(request.vocabulary().end_of_generation, o.eos_token_ids);
  }
  ReplaceOrdinary(overrides, o);
  // The one in use is the host's, or that of a branch of it.
  if (request.is_update() && overrides.Names("sequence")) keep("sequence");
}

// What a request that names nothing comes to, before the overrides. No text is resolved.
Options Unasked(const Request& request, const Engine& engine) {
  const Json nothing = Json::object();
  const Vocabulary none;
  Request empty(nothing, request.host(), none, /*is_update=*/false);
  Options o = engine.defaults();
  ApplyDefaultsAndEngineKeys(empty, engine, o);
  return o;
}

absl::Status ChooseKey(const Request& request, const Layer& asked, Options& o) {
  // Even the right key is refused, or a client could test its guesses.
  if (asked.Names("watermark_key"))
    return Refuse(
        "watermark_key: a request cannot set or clear it; the host gives it in the defaults");
  for (const Layer* host : {&request.host()->own, &request.host()->overrides}) {
    if (request.is_update()) break;
    if (host->values.watermark_key) o.watermark_key = host->values.watermark_key;
    if (host->values.watermark_fingerprint)
      o.watermark_fingerprint = host->values.watermark_fingerprint;
  }
  // Stored options that come back as a request must not go on unmarked.
  if (!o.watermark_key && !o.watermark_fingerprint)
    o.watermark_fingerprint = asked.values.watermark_fingerprint;
  return absl::OkStatus();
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

absl::StatusOr<Options> Merge(Request& request, const Engine& engine, const Options* current) {
  const std::shared_ptr<const Host>& host = request.host();
  const Json& object = request.object();
  if (object.contains(kOverrides)) return Refuse(kOverrides, " belongs in the defaults");
  Layer asked;
  KBT_RETURN_IF_ERROR(engine.read ? asked.ReadAdditions(object, /*is_hosts=*/false)
                                  : asked.Read(object));
  KBT_RETURN_IF_ERROR(asked.ReadUnder(object, kOwn));
  KBT_RETURN_IF_ERROR(asked.MoveTo({host}));
  request.Take(kOwn);
  request.Take(kOverrides);
  for (const std::string_view key : asked.additions) request.Take(key);
  for (const std::string_view key : host->own.additions) request.Take(key);

  Options o = current ? *current : engine.defaults();
  KBT_RETURN_IF_ERROR(ChooseKey(request, asked, o));
  ApplyDefaultsAndEngineKeys(request, engine, o);
  KBT_RETURN_IF_ERROR(request.status());
  KBT_RETURN_IF_ERROR(ApplyRequest(asked, request.is_update(), o));
  if (!host->overrides.named.empty())
    ApplyOverrides(request, current ? *current : Unasked(request, engine), o);
  KBT_RETURN_IF_ERROR(Bind(host, o));
  FitToVocabulary(request.vocabulary(), o);
  ReadOpening(request, o);
  KBT_RETURN_IF_ERROR(request.status());
  KBT_RETURN_IF_ERROR(Validate(o));
  KBT_RETURN_IF_ERROR(CheckForcedTokens(*host, o));

  if (o.temperature == 0 && o.dynatemp_range == 0 && request.WasTaken("do_sample") && !current) {
    PassOverIdleStages(host->own, "defaults.kbt.", request);
    PassOverIdleStages(asked, "kbt.", request);
  }
  return o;
}

}  // namespace kbt::internal
