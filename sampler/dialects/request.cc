#include "sampler/dialects/request.h"

#include <algorithm>

#include "sampler/dialects/fields.h"

namespace kbt::internal {
namespace {

// Keys, beyond kbt's own, that change which token is drawn in some engine, each with the value
// that turns it off. Null always does.
const Json& ForeignSamplingKeys() {
  static const Json* const keys = new Json(Json::parse(R"({
    "bad_words": [], "bad_words_ids": [], "begin_suppress_tokens": [], "best_of": 1,
    "constraints": [], "diversity_penalty": 0, "do_sample": true, "dola_layers": null,
    "dry_penalty_last_n": -1, "encoder_no_repeat_ngram_size": 0, "encoder_repetition_penalty": 1,
    "exponential_decay_length_penalty": null, "force_words_ids": [], "forced_bos_token_id": null,
    "forced_decoder_ids": [], "forced_eos_token_id": null, "guidance_scale": 1,
    "logits_processors": [], "min_tokens": 0, "num_beam_groups": 1, "num_beams": 1,
    "penalty_alpha": 0, "reasoning_budget_tokens": -1, "remove_invalid_values": false,
    "repeat_last_n": null, "repeat_penalty": 1, "samplers": null, "smoothing_factor": 0,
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

const Vocabulary* Request::NeedVocabulary(std::string_view key) {
  if (vocabulary_ == nullptr) Fail(key, "this needs a vocabulary, and none was given");
  return vocabulary_;
}

std::vector<Token> Request::TryTokenize(std::string_view text) const {
  if (vocabulary_ == nullptr || text.empty()) return {};
  if (vocabulary_->tokenize) return vocabulary_->tokenize(text);
  const auto found = std::ranges::find(vocabulary_->texts, text);
  if (found == vocabulary_->texts.end()) return {};
  return {static_cast<Token>(found - vocabulary_->texts.begin())};
}

std::vector<Token> Request::Tokenize(std::string_view key, std::string_view text) {
  if (!status_.ok() || !NeedVocabulary(key)) return {};
  std::vector<Token> ids = TryTokenize(text);
  if (ids.empty()) {
    Fail(key, absl::StrCat(Describe(text),
                           vocabulary_->tokenize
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
