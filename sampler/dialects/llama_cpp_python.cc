// The arguments of llama-cpp-python's create_completion, as releases 0.3.16 to 0.3.38 chain them,
// and its Llama's last_n_tokens_size.

#include "sampler/dialects/readers.h"

namespace kbt::internal {

// Its chain is told only of the tokens that it draws. The stages that it lacks stand where
// llama-server has them.
Options LlamaCppPythonDefaults() {
  using enum Stage;
  return {.temperature = 0.8,
          .top_k = 40,
          .top_p = 0.95,
          .min_p = 0.05,
          .order = {kTopNSigma, kTopH, kTopK, kTypicalP, kTopP, kMinP, kEpsilonCutoff, kEtaCutoff,
                    kXtc, kTemperature, kMirostat, kAdaptiveP},
          .repetition_window = 64,
          .repetition_sees_prompt = false,
          .frequency_window = 64,
          .presence_window = 64};
}

void ReadLlamaCppPython(Request& request, Options& o) {
  if (int64_t window = 0; request.Read("last_n_tokens_size", window))
    o.repetition_window = o.frequency_window = o.presence_window = std::max<int64_t>(window, 0);
  if (o.repetition_window != 0) request.Read("repeat_penalty", o.repetition_penalty, {1e-37, 1e38});
  request.Read("frequency_penalty", o.frequency_penalty);
  request.Read("presence_penalty", o.presence_penalty);
  request.Read("logit_bias", o.logit_bias);
  request.ReadSeed(o.seed, {-1, 0xFFFFFFFF});

  request.Read("temperature", o.temperature);
  if (int64_t mode = 0; o.temperature > 0 && request.Read("mirostat_mode", mode))
    o.mirostat = mode == 1 || mode == 2 ? mode : 0;
  if (o.mirostat != 0) {
    request.Read("mirostat_tau", o.mirostat_tau);
    request.Read("mirostat_eta", o.mirostat_eta);
  } else if (o.temperature > 0) {
    request.ReadClamped("top_k", o.top_k, 0);
    request.ReadClamped("typical_p", o.typical_p, 0, 1);
    request.ReadClamped("top_p", o.top_p, 0, 1);
    request.ReadClamped("min_p", o.min_p, 0, 1);
    return;
  }
  // Greedy decoding, mirostat and a negative temperature all take the row as it is.
  if (o.temperature != 0) o.temperature = 1;
  o.top_k = 0;
  o.typical_p = o.top_p = 1;
  o.min_p = 0;
}

}  // namespace kbt::internal
