// A generation_config.json, as transformers 5.17 reads it. Its order of stages is kbt's default.

#include <algorithm>
#include <cmath>
#include <map>

#include "sampler/internal/dialects/readers.h"

namespace kbt::internal {
namespace {

void ReadWarpers(Request& request, Options& o) {
  const auto cutoff = [&](std::string_view key) {
    const double value = request.Get(key, 0.0);
    return value > 0 && value < 1 ? value : 0;
  };
  request.Read("temperature", o.temperature);
  request.Read("top_h", o.top_h);
  o.top_k = request.Get<int64_t>("top_k", 50);
  o.top_k_keeps_ties = true;
  o.top_p = std::min(1.0, request.Get("top_p", 1.0));
  request.Read("min_p", o.min_p);
  o.typical_p = std::min(1.0, request.Get("typical_p", 1.0));
  o.epsilon_cutoff = cutoff("epsilon_cutoff");
  o.eta_cutoff = cutoff("eta_cutoff");
}

void ReadEndOfText(Request& request, Options& o) {
  if (const Json* ids = request.Take("eos_token_id"); ids && !ids->is_array()) {
    o.eos_token_ids = {request.Get<Token>("eos_token_id", 0)};
  } else {
    request.Read("eos_token_id", o.eos_token_ids);
  }
  request.Read("min_length", o.min_length);
  if (request.Take("min_new_tokens")) o.min_length = 0;  // It takes precedence.
  request.Read("min_new_tokens", o.min_new_tokens);

  request.Read("bad_words_ids", o.banned_sequences);
  std::erase_if(o.banned_sequences, [&](const std::vector<Token>& ids) {
    return ids.size() == 1 && std::ranges::count(o.eos_token_ids, ids[0]) > 0;
  });
}

}  // namespace

Options ReadTransformers(Request& request) {
  Options o;
  ReadWarpers(request, o);
  if (!request.Get("do_sample", false)) {
    o.temperature = 0;  // It comes first, and leaves the other stages nothing to do.
  } else if (o.temperature == 0) {
    request.Fail("temperature", "transformers refuses 0; for greedy, set do_sample to false");
  }
  std::map<std::vector<Token>, double> biases;  // The last for a sequence replaces the others.
  for (const auto& [ids, bias] : request.Get<std::vector<SequenceBias>>("sequence_bias", {}))
    biases[ids] = bias;
  for (const auto& [ids, bias] : biases) o.sequence_bias.push_back({ids, bias});
  request.Read("repetition_penalty", o.repetition_penalty);
  request.Read("no_repeat_ngram_size", o.no_repeat_ngram_size);
  ReadEndOfText(request, o);
  for (const Token id : request.Get<std::vector<Token>>("suppress_tokens", {})) {
    o.logit_bias.push_back({id, -INFINITY});
  }
  request.Read("begin_suppress_tokens", o.banned_first_token_ids);
  o.seed = request.Seed();
  return o;
}

}  // namespace kbt::internal
