#include "tests/peers/llama_chain.h"

#include <cmath>
#include <stdexcept>
#include <string>

// libllama exports one of these for its own tests: the first in b9222, and the second later. Their
// public twin needs a model's vocabulary.
[[gnu::weak]] llama_sampler* llama_sampler_init_dry_testing(
    int32_t context_size, float multiplier, float base, int32_t allowed_length, int32_t last_n,
    const std::vector<std::vector<llama_token>>& breakers);
[[gnu::weak]] llama_sampler* llama_sampler_init_dry_testing(
    float multiplier, float base, int32_t allowed_length, int32_t last_n,
    const std::vector<std::vector<llama_token>>& breakers);

namespace kbt::testing {
namespace {

using nlohmann::json;

constexpr int32_t kContext = 1 << 17;
constexpr uint32_t kSeed = 1;

// Releases after b9222 take the vocabulary's size first.
llama_sampler* Penalties(auto init, int32_t vocab_size, auto... settings) {
  if constexpr (requires { init(settings...); }) {
    return init(settings...);
  } else {
    return init(vocab_size, settings...);
  }
}

template <class... Settings>
llama_sampler* Dry(const std::vector<std::vector<llama_token>>& breakers, Settings... settings) {
  using Breakers = decltype(breakers);
  llama_sampler* (*const older)(int32_t, Settings..., Breakers) = llama_sampler_init_dry_testing;
  llama_sampler* (*const newer)(Settings..., Breakers) = llama_sampler_init_dry_testing;
  if (!older && !newer) throw std::runtime_error("this llama.cpp exports no DRY for tests");
  return older ? older(kContext, settings..., breakers) : newer(settings..., breakers);
}

// Null if the request turns it off.
llama_sampler* SamplerFor(char letter, const json& r, int32_t vocab_size,
                          const std::vector<std::vector<llama_token>>& breakers) {
  const size_t min_keep = r.value("min_keep", 0);
  const auto unless = [&](const char* key, float usual, float off, auto make) -> llama_sampler* {
    return r.value(key, usual) == off ? nullptr : make(r.value(key, usual));
  };
  switch (letter) {
    case 'e':
      if (!r.contains("repeat_last_n")) return nullptr;
      return Penalties(llama_sampler_init_penalties, vocab_size, r["repeat_last_n"].get<int32_t>(),
                       r.value("repeat_penalty", 1.0f), r.value("frequency_penalty", 0.0f),
                       r.value("presence_penalty", 0.0f));
    case 'd':
      return unless("dry_multiplier", 0, 0, [&](float multiplier) {
        const ggml_log_callback quiet = [](ggml_log_level, const char*, void*) {};
        llama_log_set(quiet, nullptr);  // It warns of an empty list of breakers.
        return Dry(breakers, multiplier, r.value("dry_base", 1.75f),
                   r.value("dry_allowed_length", 2), r.value("dry_penalty_last_n", 64));
      });
    case 's':
      return unless("top_n_sigma", -1, -1, llama_sampler_init_top_n_sigma);
    case 'k':
      return r.value("top_k", 40) <= 0 ? nullptr : llama_sampler_init_top_k(r.value("top_k", 40));
    case 'y':
      return unless("typical_p", 1, 1,
                    [&](float p) { return llama_sampler_init_typical(p, min_keep); });
    case 'p':
      return unless("top_p", 0.95f, 1,
                    [&](float p) { return llama_sampler_init_top_p(p, min_keep); });
    case 'm':
      return unless("min_p", 0.05f, 0,
                    [&](float p) { return llama_sampler_init_min_p(p, min_keep); });
    case 'x':
      return unless("xtc_probability", 0, 0, [&](float p) {
        return llama_sampler_init_xtc(p, r.value("xtc_threshold", 0.1f), min_keep, kSeed);
      });
    case 't':
      if (r.value("temperature", 0.8f) == 1 && !r.contains("dynatemp_range")) return nullptr;
      return llama_sampler_init_temp_ext(r.value("temperature", 0.8f),
                                         r.value("dynatemp_range", 0.0f),
                                         r.value("dynatemp_exponent", 1.0f));
    default:
      return nullptr;
  }
}

}  // namespace

json Endless(const llama_vocab* vocab, json request) {
  for (llama_token id = 0; id < llama_vocab_n_tokens(vocab); ++id) {
    if (llama_vocab_is_eog(vocab, id)) request["logit_bias"].push_back({id, false});
  }
  return request;
}

LlamaChain::LlamaChain(const json& request, int32_t vocab_size,
                       const std::vector<std::vector<llama_token>>& breakers)
    : chain_(llama_sampler_chain_init(llama_sampler_chain_default_params()), llama_sampler_free),
      candidates_(vocab_size) {
  const auto add = [&](llama_sampler* sampler) {
    if (sampler != nullptr) llama_sampler_chain_add(chain_.get(), sampler);
  };
  std::vector<llama_logit_bias> biases;
  for (const json& pair : request.value("logit_bias", json::array())) {
    biases.push_back({pair[0], pair[1].is_boolean() ? -INFINITY : pair[1].get<float>()});
  }
  if (!biases.empty())
    add(llama_sampler_init_logit_bias(vocab_size, static_cast<int32_t>(biases.size()),
                                      biases.data()));

  const float temperature = request.value("temperature", 0.8f);
  const std::string letters = request.value("samplers", "edskypmxt");
  if (const int mirostat = request.value("mirostat", 0)) {
    const float tau = request.value("mirostat_tau", 5.0f);
    const float eta = request.value("mirostat_eta", 0.1f);
    if (temperature != 1) add(llama_sampler_init_temp(temperature));
    add(mirostat == 1 ? llama_sampler_init_mirostat(vocab_size, kSeed, tau, eta, 100)
                      : llama_sampler_init_mirostat_v2(kSeed, tau, eta));
  } else if (letters == "t" && temperature == 0) {
    add(llama_sampler_init_greedy());
  } else {
    for (const char letter : letters) add(SamplerFor(letter, request, vocab_size, breakers));
    add(letters.find('a') == letters.npos
            ? llama_sampler_init_dist(kSeed)
            : llama_sampler_init_adaptive_p(request.value("adaptive_target", -1.0f),
                                            request.value("adaptive_decay", 0.9f), kSeed));
  }
}

const llama_token_data_array& LlamaChain::Apply(std::span<const float> logits) {
  llama_token_data* candidates = candidates_.data();
  for (size_t id = 0; id < logits.size(); ++id)
    candidates[id] = {static_cast<llama_token>(id), logits[id], 0};
  array_ = {candidates, logits.size(), -1, false};
  llama_sampler_apply(chain_.get(), &array_);
  return array_;
}

}  // namespace kbt::testing
