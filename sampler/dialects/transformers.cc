// A generation_config.json, as transformers 5.17 reads it. Its order of stages is kbt's default.

#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include "sampler/dialects/readers.h"

namespace kbt::internal {
namespace {

void ReadWarpers(Request& request, Options& o) {
  const auto cutoff = [&](std::string_view key, double& out) {
    if (request.Read(key, out) && !(out > 0 && out < 1)) out = 0;
  };
  request.Read("temperature", o.temperature);
  request.Read("top_h", o.top_h);
  request.Read("top_k", o.top_k);
  if (request.Read("top_p", o.top_p)) o.top_p = std::min(1.0, o.top_p);
  request.Read("min_p", o.min_p);
  if (request.Read("typical_p", o.typical_p)) o.typical_p = std::min(1.0, o.typical_p);
  cutoff("epsilon_cutoff", o.epsilon_cutoff);
  cutoff("eta_cutoff", o.eta_cutoff);
}

void ReadStages(Request& request, Options& o) {
  if (request.Get("do_sample", o.temperature > 0)) {
    if (o.temperature == 0) o.temperature = 1;
    ReadWarpers(request, o);
    if (o.temperature == 0)
      request.Fail("temperature", "transformers refuses 0; for greedy, set do_sample to false");
    return;
  }
  // Greedy decoding never looks at these, so a bad value is no error. Good ones stay, for a caller
  // who later sets a temperature.
  Request trial = request;
  Options tried;
  ReadWarpers(trial, tried);
  tried.temperature = 0;
  if (trial.status().ok() && Validate(tried).ok()) ReadWarpers(request, o);
  if (request.Find("temperature")) request.PassOver("temperature");
  o.temperature = 0;  // It comes first, and leaves the other stages nothing to do.
  if (o.top_k > 1) request.RefuseIfOn({"penalty_alpha"}, "set it to 0, or set do_sample");
}

// transformers looks these ids up in the vocabulary, and passes over any that is not there.
void KeepPossible(std::vector<Token>& ids, Options& o) {
  std::erase_if(ids, [](Token id) { return static_cast<size_t>(id) >= kMaxVocabSize; });
  o.skips_absent_ids |= !ids.empty();
}

void ReadEndOfText(Request& request, Options& o) {
  if (const Json* ends = request.Find("eos_token_id")) {  // One id, or a list.
    o.eos_token_ids = ends->is_array() ? request.Get("eos_token_id", std::vector<Token>())
                                       : std::vector{request.Get<Token>("eos_token_id", 0)};
    KeepPossible(o.eos_token_ids, o);
  }
  request.ReadClamped("min_length", o.min_length, 0);
  if (request.Find("min_new_tokens")) o.min_length = 0;  // It takes precedence.
  request.ReadClamped("min_new_tokens", o.min_new_tokens, 0);
  if (o.eos_token_ids.empty() && std::max(o.min_length, o.min_new_tokens) > 0) {
    o.eos_token_ids.assign(request.EndsOfGeneration().begin(), request.EndsOfGeneration().end());
    if (o.eos_token_ids.empty()) {
      request.PassOver(o.min_length > 0 ? "min_length" : "min_new_tokens");
      o.min_length = o.min_new_tokens = 0;
    }
  }

  if (!request.Read("bad_words_ids", o.banned_sequences)) return;
  const std::set<Token> ends(o.eos_token_ids.begin(), o.eos_token_ids.end());
  std::erase_if(o.banned_sequences, [&](const std::vector<Token>& ids) {
    return ids.size() == 1 && ends.contains(ids[0]);
  });
  for (const std::vector<Token>& ids : o.banned_sequences) {
    if (ids.empty()) request.Fail("bad_words_ids", "a word has no tokens");
    request.Keep(CheckEachId(ids, kMaxVocabSize, "bad_words_ids"));
  }
}

void ReadBiases(Request& request, Options& o) {
  if (request.Read("sequence_bias", o.sequence_bias)) {
    std::map<std::vector<Token>, double> biases;  // The last for a sequence replaces the others.
    for (const auto& [ids, bias] : o.sequence_bias) biases[ids] = bias;
    o.sequence_bias.clear();
    for (const auto& [ids, bias] : biases) o.sequence_bias.push_back({ids, bias});
  }
  if (std::vector<Token> ids; request.Read("suppress_tokens", ids)) {
    KeepPossible(ids, o);
    o.logit_bias.clear();
    for (const Token id : ids) o.logit_bias.push_back({id, -INFINITY});
  }
  if (request.Read("begin_suppress_tokens", o.banned_first_token_ids))
    KeepPossible(o.banned_first_token_ids, o);
}

}  // namespace

Options TransformersDefaults() { return {.temperature = 0, .top_k = 50, .top_k_keeps_ties = true}; }

void ReadTransformers(Request& request, Options& o) {
  ReadStages(request, o);
  ReadBiases(request, o);
  request.Read("repetition_penalty", o.repetition_penalty);
  request.ReadClamped("no_repeat_ngram_size", o.no_repeat_ngram_size, 0);
  ReadEndOfText(request, o);
  request.ReadSeed(o.seed);

  request.RefuseIfOn({"num_beams"}, "it draws one token at a time, so set it to 1");
  request.RefuseIfOn({"forced_bos_token_id", "forced_decoder_ids", "forced_eos_token_id"},
                     "leave it out, and push those tokens");
  request.RefuseIfOn({"encoder_no_repeat_ngram_size", "encoder_repetition_penalty",
                      "exponential_decay_length_penalty", "guidance_scale", "watermarking_config"},
                     "leave it out, and run its processor on the logits first");
  request.RefuseIfOn({"constraints", "dola_layers", "force_words_ids"},
                     "leave it out to go without");
}

}  // namespace kbt::internal
