// Serves requests through kbt_llama.h, one JSON object a line: in_llama MODEL OVERRIDES|stock

#include <algorithm>
#include <cmath>
#include <iostream>
#include <span>

#include "examples/llama/model.h"
#include "kbt_llama.h"
#include "nlohmann/json.hpp"

namespace {

using Json = nlohmann::json;

// Releases differ in whether the size of the vocabulary comes first.
template <class Init>
llama_sampler* Penalties(Init init, int32_t size, float penalty) {
  if constexpr (std::is_invocable_v<Init, int32_t, float, float, float>) {
    return init(64, penalty, 0, 0);
  } else {
    return init(size, 64, penalty, 0, 0);
  }
}

Json Stock(Model& model, const Json& request) {
  const int32_t size = llama_vocab_n_tokens(model.vocab());
  const SamplerPtr chain(llama_sampler_chain_init(llama_sampler_chain_default_params()));
  llama_sampler_chain_add(chain.get(),
                          Penalties(llama_sampler_init_penalties, size, request["repeat_penalty"]));
  llama_sampler_chain_add(chain.get(), llama_sampler_init_greedy());
  std::vector<llama_token> input = request["prompt"];
  for (const llama_token token : input) llama_sampler_accept(chain.get(), token);
  Json reply;
  while (reply["tokens"].size() < request["count"]) {
    model.Read(input);
    input = {llama_sampler_sample(chain.get(), model.context(), -1)};
    const std::span row(llama_get_logits_ith(model.context(), -1), size);
    double sum = 0;
    for (const double logit : row) sum += std::exp(logit - row[input[0]]);
    reply["tokens"].push_back(input[0]);
    reply["logprobs"].push_back(-std::log(sum));
  }
  return reply;
}

// As a host that checks a draft by other means does.
void Overrule(llama_sampler* sampler) {
  llama_token_data tokens[] = {{300, 0, 0}, {301, 0, 0}};
  llama_token_data_array array = {tokens, 2, -1, false};
  llama_sampler_apply(sampler, &array);
  llama_sampler_accept(sampler, 302);
}

Json Serve(Model& model, const char* overrides, const Json& request) {
  SamplerPtr sampler(kbt_llama::init(model.get(), request.dump().c_str(), "llama.cpp", overrides));
  if (!sampler) return {{"error", kbt_last_error()}};
  std::vector<llama_token> input = request["prompt"];
  for (const llama_token token : input) llama_sampler_accept(sampler.get(), token);
  if (request.contains("choice"))
    sampler.reset(kbt_llama::branch(sampler.get(), request["choice"]));
  if (request.contains("overrule")) Overrule(sampler.get());
  Json reply = {{"overruled", kbt_llama::overruled(sampler.get())}};
  while (reply["tokens"].size() < request["count"]) {
    model.Read(input);
    kbt_logprobs logprobs = {};
    input = {kbt_llama::sample_with_logprobs(sampler.get(), model.context(), -1, &logprobs)};
    if (input[0] == LLAMA_TOKEN_NULL) return {{"error", kbt_llama::message(sampler.get())}};
    reply["tokens"].push_back(input[0]);
    reply["logprobs"].push_back(logprobs.logprob);
  }
  return reply;
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 3) throw std::runtime_error("usage: in_llama MODEL OVERRIDES|stock");
  Model model(argv[1]);
  const std::string_view mode = argv[2];
  for (std::string line; std::getline(std::cin, line);) {
    llama_memory_clear(llama_get_memory(model.context()), false);
    const Json request = Json::parse(line);
    const char* const overrides = mode == "null" ? nullptr : argv[2];
    std::cout << (mode == "stock" ? Stock(model, request) : Serve(model, overrides, request))
              << '\n'
              << std::flush;
  }
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
