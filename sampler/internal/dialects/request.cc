#include "sampler/internal/dialects/request.h"

#include <algorithm>

#include "sampler/internal/dialects/fields.h"

namespace kbt::internal {
namespace {

// Keys, beyond kbt's own, that change which token is drawn in some engine, or that wrap such keys,
// each with the value that turns it off. Null always does.
const Json& ForeignSamplingKeys() {
  static const Json* const keys = new Json(Json::parse(R"({
    "bad_words": [], "bad_words_ids": [], "begin_suppress_tokens": [], "best_of": 1,
    "constraints": [], "diversity_penalty": 0, "do_sample": true, "dola_layers": null,
    "encoder_no_repeat_ngram_size": 0, "encoder_repetition_penalty": 1,
    "exponential_decay_length_penalty": null, "extra_body": null, "sampling_params": null, "force_words_ids": [], "forced_bos_token_id": null,
    "forced_decoder_ids": [], "forced_eos_token_id": null, "guidance_scale": 1,
    "logits_processors": [], "min_tokens": 0, "num_beam_groups": 1, "num_beams": 1,
    "penalty_alpha": 0, "reasoning_budget_tokens": -1, "remove_invalid_values": false,
    "repeat_penalty": 1, "samplers": null, "smoothing_factor": 0,
    "suppress_tokens": [], "tfs_z": 1, "thinking_token_budget": -1, "top_a": 0,
    "use_beam_search": false, "watermarking_config": null
  })"));
  return *keys;
}

// Whether a key is a sampling key, with a value that asks for something.
bool AsksForSampling(const std::string& key, const Json& value) {
  if (value.is_null() || (value.is_structured() && value.empty() && key != "allowed_token_ids"))
    return false;
  if (const auto off = ForeignSamplingKeys().find(key); off != ForeignSamplingKeys().end()) {
    return value.is_structured() || value != *off;
  }
  if (key == "vocab_size" || key == "sequence" || key == "order") return false;  // Common words.
  const bool off_below_zero = key == "top_k" || key == "top_n_sigma" || key == "adaptive_target";
  if ((off_below_zero && value == -1) || (key == "min_keep" && value == 0)) return false;
  const Field* field = FindField(key);
  if (field == nullptr) return false;
  Options options;
  return !SetField(options, *field, value).ok() || options != Options();
}

}  // namespace

const Json* Request::Take(std::string_view key) {
  taken_.insert(key);
  const auto found = object_.find(key);
  return found == object_.end() || found->is_null() ? nullptr : &*found;
}

void Request::Read(std::string_view key, double& out, Bounds bounds) {
  Read(key, out);
  if (!bounds.Contain(out)) Check(key, Expected(absl::StrCat("a number ", bounds.ToString()), out));
}

std::optional<uint64_t> Request::Seed(std::optional<uint64_t> random) {
  const Json* value = Take("seed");
  if (value == nullptr) return std::nullopt;
  const uint64_t seed =
      value->is_number_unsigned() ? Get<uint64_t>("seed", 0) : Get<int64_t>("seed", 0);
  return seed == random ? std::nullopt : std::optional(seed);
}

std::span<const std::string> Request::Texts(std::string_view key) {
  if (vocabulary_.texts.empty()) Fail(key, "this needs a vocabulary, and none was given");
  return vocabulary_.texts;
}

std::vector<Token> Request::TryTokenize(std::string_view text) {
  if (text.empty()) return {};
  if (vocabulary_.tokenize) return vocabulary_.tokenize(text);
  const std::vector<std::string>& texts = vocabulary_.texts;
  if (id_of_text_.empty()) {
    for (Token id = 0; id < std::ssize(texts); ++id) id_of_text_.emplace(texts[id], id);
  }
  const auto found = id_of_text_.find(text);
  return found == id_of_text_.end() ? std::vector<Token>() : std::vector{found->second};
}

std::vector<Token> Request::Tokenize(std::string_view key, std::string_view text) {
  std::vector<Token> ids = TryTokenize(text);
  if (ids.empty() && (vocabulary_.tokenize || !Texts(key).empty())) {
    Fail(key, absl::StrCat(Describe(text),
                           vocabulary_.tokenize
                               ? " has no tokens"
                               : " is not one token, and the vocabulary has no tokenizer"));
  }
  return ids;
}

bool Request::Check(std::string_view key, const absl::Status& status) {
  status_.Update(Within(status, key));
  return status.ok();
}

void Request::RefuseOtherKeys() {
  for (const auto& [key, value] : object_.items()) {
    if (!taken_.contains(key)) status_.Update(UnknownOption(key));
  }
}

void Request::RefuseOtherSamplingKeys(std::string_view dialect) {
  for (const auto& [key, value] : object_.items()) {
    if (taken_.contains(key) || !AsksForSampling(key, value)) continue;
    Fail(key, absl::StrCat("kbt cannot honour this in the ", dialect, " dialect; got ",
                           Describe(value)));
  }
}

}  // namespace kbt::internal
