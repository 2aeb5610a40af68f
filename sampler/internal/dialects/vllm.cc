// vLLM's SamplingParams.

#include <algorithm>
#include <string>

#include "absl/strings/ascii.h"
#include "sampler/internal/dialects/readers.h"

namespace kbt::internal {
namespace {

// A word is banned at the start of the text, and after a space if that takes no more tokens.
void ReadBadWords(Request& request, Options& o) {
  o.banned_sequences_see_prompt = false;
  for (const std::string& word : request.Get<std::vector<std::string>>("bad_words", {})) {
    const std::string_view bare = absl::StripLeadingAsciiWhitespace(word);
    const std::vector<Token> ids = request.Tokenize("bad_words", bare);
    if (ids.empty()) return;
    o.banned_sequences.push_back(ids);
    const std::vector<Token> spaced = request.TryTokenize(absl::StrCat(" ", bare));
    if (spaced.size() == ids.size() && spaced[0] != ids[0]) o.banned_sequences.push_back(spaced);
  }
}

void ReadMinTokens(Request& request, Options& o) {
  request.Read("min_tokens", o.min_new_tokens);
  if (o.min_new_tokens <= 0) return;
  request.Read("stop_token_ids", o.eos_token_ids);
  std::ranges::copy(request.EndsOfGeneration(), std::back_inserter(o.eos_token_ids));
  if (o.eos_token_ids.empty()) {
    request.Fail("min_tokens",
                 "this needs stop_token_ids, or a vocabulary with its end-of-generation ids");
  }
}

}  // namespace

Options ReadVllm(Request& request) {
  Options o = {.order = DefaultOrder(), .top_k_keeps_ties = true};
  std::erase(o.order, Stage::kMinP);  // vLLM runs it before top-k and top-p.
  o.order.insert(std::ranges::find(o.order, Stage::kTopK), Stage::kMinP);
  request.Read("temperature", o.temperature);
  if (o.temperature > 0) o.temperature = std::max(o.temperature, 0.01);
  request.Read("min_p", o.min_p);
  request.Read("top_k", o.top_k);
  if (o.top_k == -1) o.top_k = 0;
  request.Read("top_p", o.top_p);
  if (o.top_p == 0) request.Fail("top_p", "vLLM refuses 0; for greedy, set temperature to 0");

  request.Read("repetition_penalty", o.repetition_penalty);
  request.Read("frequency_penalty", o.frequency_penalty, {-2, 2});
  request.Read("presence_penalty", o.presence_penalty, {-2, 2});
  request.Read("logit_bias", o.logit_bias);
  for (TokenBias& entry : o.logit_bias) entry.bias = std::clamp(entry.bias, -100.0, 100.0);
  request.Read("allowed_token_ids", o.allowed_token_ids);
  if (o.allowed_token_ids && o.allowed_token_ids->empty()) {
    request.Fail("allowed_token_ids", "the list is empty; to allow every token, leave it out");
  }
  ReadBadWords(request, o);
  ReadMinTokens(request, o);
  o.seed = request.Seed(-1);
  return o;
}

}  // namespace kbt::internal
