// SGLang's SamplingParams, or a request to its server, as release 1.0.1 reads them.

#include <algorithm>

#include "sampler/dialects/readers.h"

namespace kbt::internal {

Options SglangDefaults() {
  Options o = {
      .order = DefaultOrder(), .repetition_sees_prompt = false, .penalties_before_biases = true};
  // Top-k and top-p each see the whole row. Top-k's cut is the same after top-p's, but not the
  // other way round.
  std::erase(o.order, Stage::kTopK);
  o.order.insert(std::ranges::find(o.order, Stage::kTopP) + 1, Stage::kTopK);
  return o;
}

void ReadSglang(Request& request, Options& o) {
  constexpr double kColdest = 1e-6;
  constexpr int64_t kAllTokens = 1 << 30;
  if (request.Read("temperature", o.temperature) && o.temperature > 0 && o.temperature < kColdest)
    o.temperature = 0;
  if (request.Read("top_k", o.top_k)) {
    if (o.top_k == 0) request.Fail("top_k", "SGLang refuses 0; to turn it off, set it to -1");
    if (o.top_k == -1 || o.top_k >= kAllTokens) o.top_k = 0;
  }
  if (request.Read("top_p", o.top_p) && o.top_p == 0)
    request.Fail("top_p", "SGLang refuses 0; for greedy, set temperature to 0");
  request.Read("min_p", o.min_p);

  request.Read("repetition_penalty", o.repetition_penalty);
  request.Read("frequency_penalty", o.frequency_penalty, {-2, 2});
  request.Read("presence_penalty", o.presence_penalty, {-2, 2});
  request.Read("logit_bias", o.logit_bias);
  // Its OpenAI server has other names for these two.
  ReadMinTokens(request, request.Find("min_tokens") ? "min_tokens" : "min_new_tokens", o);
  request.ReadSeed(o.seed);
  request.ReadSeed(o.seed, {}, "sampling_seed");

  request.RefuseIfOn({"beam_width"}, "it draws one token at a time, so set it to 1");
  request.RefuseIfOn({"custom_logit_processor"}, "leave it out, and run it on the logits first");
}

}  // namespace kbt::internal
