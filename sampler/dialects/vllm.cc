// vLLM's SamplingParams, or a request to its server, as release 0.36 reads them.

#include <algorithm>
#include <string>

#include "absl/strings/ascii.h"
#include "sampler/dialects/limits.h"
#include "sampler/dialects/readers.h"

namespace kbt::internal {
namespace {

// A word is banned at the start of the text, and after a space if that takes no more tokens.
void ReadBadWords(Request& request, Options& o) {
  std::vector<std::string> words;
  if (!request.Read("bad_words", words)) return;
  o.banned_sequences.clear();
  o.banned_sequences_see_prompt = false;
  for (const std::string& word : words) {
    const std::string_view bare = absl::StripLeadingAsciiWhitespace(word);
    const std::vector<Token> ids = request.Tokenize("bad_words", bare);
    if (ids.empty()) return;
    o.banned_sequences.push_back(ids);
    const std::vector<Token> spaced = request.TryTokenize(absl::StrCat(" ", bare));
    if (spaced.size() == ids.size() && spaced[0] != ids[0]) o.banned_sequences.push_back(spaced);
  }
}

}  // namespace

void ReadMinTokens(Request& request, std::string_view key, Options& o) {
  // These engines still draw an end token then, and go on after it.
  o.loops_may_end_turn = !request.Get("ignore_eos", !o.loops_may_end_turn);
  if (request.object().contains("ignore_eos")) request.PassOver("ignore_eos");  // The caller acts.
  const bool was_on = o.min_new_tokens > 0;
  request.Read(key, o.min_new_tokens, {0});
  if (o.min_new_tokens <= 0 && !request.host()->LeavesOpen("min_new_tokens", {})) return;
  if (!request.Read("stop_token_ids", o.eos_token_ids) && was_on) return;
  // The engine adds the server's and the model's end tokens to the request's.
  std::vector<Token> ends(request.EndsOfGeneration().begin(), request.EndsOfGeneration().end());
  for (const char* list : {"stop_token_ids", "eos_token_id"}) {
    const auto value = request.defaults().find(list);
    if (value == request.defaults().end() || value->is_null()) continue;
    request.Take(list);
    std::vector<Token> ids;
    request.Check(list, FromJson(value->is_array() ? *value : Json::array({*value}), ids));
    Unite(ids, ends);
  }
  Unite(ends, o.eos_token_ids);
  if (o.eos_token_ids.empty() && o.min_new_tokens > 0) {
    request.Fail(key, "this needs stop_token_ids, or a vocabulary with its end-of-generation ids");
  }
  request.Keep(CheckEachId(o.eos_token_ids, kMaxVocabSize, "stop_token_ids"));
}

Options VllmDefaults() {
  Options o = {
      .order = DefaultOrder(), .top_k_keeps_ties = true, .banned_sequences_see_prompt = false};
  std::erase(o.order, Stage::kMinP);  // vLLM runs it before top-k and top-p.
  o.order.insert(std::ranges::find(o.order, Stage::kTopK), Stage::kMinP);
  return o;
}

void ReadVllm(Request& request, Options& o) {
  if (request.Read("temperature", o.temperature) && o.temperature > 0)
    o.temperature = std::max(o.temperature, 0.01);
  request.Read("min_p", o.min_p);
  if (request.Read("top_k", o.top_k) && o.top_k == -1) o.top_k = 0;
  if (request.Read("top_p", o.top_p) && o.top_p == 0)
    request.Fail("top_p", "vLLM refuses 0; for greedy, set temperature to 0");

  request.Read("repetition_penalty", o.repetition_penalty);
  request.Read("frequency_penalty", o.frequency_penalty, {-2, 2});
  request.Read("presence_penalty", o.presence_penalty, {-2, 2});
  if (request.Read("logit_bias", o.logit_bias)) {
    for (TokenBias& entry : o.logit_bias) entry.bias = std::clamp(entry.bias, -100.0, 100.0);
  }
  if (request.Read("allowed_token_ids", o.allowed_token_ids) &&
      o.allowed_token_ids == std::vector<Token>()) {
    request.Fail("allowed_token_ids", "the list is empty; to allow every token, leave it out");
  }
  ReadBadWords(request, o);
  ReadMinTokens(request, "min_tokens", o);
  request.ReadSeed(o.seed, {-1});

  request.RefuseIfOn({"use_beam_search"}, "it draws one token at a time, so turn the search off");
  request.RefuseIfOn({"trace_decode_token_ids"}, "leave it out, and push those tokens");
  request.RefuseIfOn({"logits_processors"}, "leave it out, and run them on the logits first");
  request.Read("thinking_token_budget", o.reasoning_budget, {-1});
  if (!o.watermark_key && !o.watermark_fingerprint) {
    request.RefuseIfOn({"watermarking"}, "leave it out, since this server has no watermark_key");
  } else if (!request.Get("watermarking", true)) {
    request.Fail("watermarking", "a request cannot turn this server's watermark off");
  }
}

}  // namespace kbt::internal
