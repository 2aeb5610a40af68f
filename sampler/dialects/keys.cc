#include "sampler/dialects/keys.h"

#include <algorithm>
#include <unordered_set>

#include "sampler/dialects.h"
#include "sampler/dialects/fields.h"

namespace kbt::internal {
namespace {

// Each with the value that turns it off. Null and an empty list always do.
const Json& Switches() {
  static const Json* const keys = new Json(Json::parse(R"({
    "bad_words": null, "bad_words_ids": null, "beam_width": 1, "begin_suppress_tokens": null,
    "best_of": 1, "constraints": null, "custom_logit_processor": null,
    "diversity_penalty": 0, "do_sample": true, "dola_layers": null,
    "encoder_no_repeat_ngram_size": 0, "encoder_repetition_penalty": 1,
    "exponential_decay_length_penalty": null, "force_words_ids": null, "forced_bos_token_id": null,
    "forced_decoder_ids": null, "forced_eos_token_id": null, "guidance_scale": 1,
    "logits_processors": null, "min_tokens": 0, "num_beam_groups": 1, "num_beams": 1,
    "penalty_alpha": 0, "reasoning_budget_tokens": -1, "remove_invalid_values": false,
    "repeat_penalty": 1, "samplers": null, "smoothing_factor": 0, "suppress_tokens": null,
    "tfs_z": 1, "thinking_budget_tokens": -1, "thinking_token_budget": -1, "top_a": 0,
    "trace_decode_token_ids": null, "use_beam_search": false, "watermarking": false,
    "watermarking_config": null
  })"));
  return *keys;
}

// These turn nothing on by themselves.
constexpr std::string_view kDetails[] = {"dry_penalty_last_n",
                                         "eos_token_id",
                                         "generation_prompt",
                                         "host_options",
                                         "ignore_eos",
                                         "kbt",
                                         "kbt_overrides",
                                         "last_n_tokens_size",
                                         "mirostat_mode",
                                         "reasoning_budget_end_tag",
                                         "reasoning_budget_end_tags",
                                         "reasoning_budget_message",
                                         "reasoning_budget_start_tag",
                                         "repeat_last_n",
                                         "sampling_seed",
                                         "stop_token_ids",
                                         "version"};

// A sampling key in these is the user's own data, or a schema's, and asks for nothing.
constexpr std::string_view kData[] = {
    "chat_template_kwargs", "guided_json",     "json_schema", "metadata",
    "mm_processor_kwargs",  "response_format", "schema",      "structured_outputs",
    "task_specific_params"};

// Other objects are refused only for a number or a switch. In these, any sampling key is.
constexpr std::string_view kWrappers[] = {
    "extra_body", "generation_config", "options", "parameters", "params", "sampling_params"};

bool WrapsSamplingKeys(std::string_view key, const Json& value) {
  return std::ranges::count(kWrappers, key) > 0 && value.is_object() &&
         std::ranges::any_of(value.get_ref<const Json::object_t&>(),
                             [](const auto& item) { return IsSamplingKey(item.first); });
}

absl::Status Nested(std::string_view outer) {
  return Refuse(outer,
                ": this engine would not see the settings in here; move them to the top level");
}

}  // namespace

bool IsSamplingKey(std::string_view key) {
  static const auto* const all = [] {
    auto* keys = new std::unordered_set<std::string_view>(std::begin(kDetails), std::end(kDetails));
    keys->insert(std::begin(kWrappers), std::end(kWrappers));
    for (const auto& [name, off] : Switches().get_ref<const Json::object_t&>()) keys->insert(name);
    for (const Field& field : Fields()) keys->insert(field.name);
    return keys;
  }();
  return all->contains(key);
}

bool AsksForSampling(std::string_view key, const Json& value) {
  if (value.is_null() || (value.is_structured() && value.empty() && key != "allowed_token_ids"))
    return false;
  if (const auto off = Switches().find(key); off != Switches().end()) {
    return value.is_structured() || value != *off;
  }
  if (key == "order" || key == "sequence" || key == "vocab_size") return false;  // Common words.
  const bool off_below_zero = key == "top_k" || key == "top_n_sigma" || key == "adaptive_target";
  if ((off_below_zero && value == -1) || (key == "min_keep" && value == 0)) return false;
  const Field* field = FindField(key);
  if (field == nullptr) return false;
  Options options;
  return !SetField(options, *field, value).ok() || options != Options();
}

absl::StatusOr<SamplingKeys> ParseSamplingKeys(std::string_view json, bool is_own_dialect) {
  // Far more than a bias on every token of a vocabulary. kbt's own dialect has no such limit, since
  // it must read back whatever ToJson wrote.
  constexpr size_t kMostForeignValues = size_t{1} << 21;
  if (json.size() > kMaxJsonBytes)
    return Refuse("the options take ", json.size(), " bytes; the limit is ", kMaxJsonBytes);
  SamplingKeys keys;
  const auto wants = [&](const std::string& key) {
    if (IsSamplingKey(key)) return true;
    if (keys.others.size() < kMaxPassedOver) keys.others.push_back(key);
    return false;
  };
  absl::Status nested;
  const auto skipped = [&](std::span<const std::string> path, const Json& value) {
    if (path.size() > 1 && nested.ok() && std::ranges::count(kData, path[0]) == 0 &&
        AsksForSampling(path.back(), value)) {
      nested = Nested(absl::StrCat(DescribeName(path[0]), " has ", path.back()));
    }
  };
  const size_t most_values = is_own_dialect ? SIZE_MAX : kMostForeignValues;
  KBT_ASSIGN_OR_RETURN(keys.document, ParseObject(json, {wants, most_values, skipped}));
  if (is_own_dialect && !keys.others.empty()) return UnknownOption(keys.others.front());
  for (const auto& [key, value] : keys.document.root.items()) {
    if (!is_own_dialect && WrapsSamplingKeys(key, value)) return Nested(key);
  }
  KBT_RETURN_IF_ERROR(nested);
  return keys;
}

}  // namespace kbt::internal
