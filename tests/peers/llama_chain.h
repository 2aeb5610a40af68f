// The real samplers of llama.cpp, chained as its server chains them for a request.

#ifndef KBT_TESTS_PEERS_LLAMA_CHAIN_H_
#define KBT_TESTS_PEERS_LLAMA_CHAIN_H_

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "llama.h"
#include "nlohmann/json.hpp"

namespace kbt::testing {

// Bans end-of-text in a request, so that every route of a benchmark writes as many tokens.
nlohmann::json Endless(const llama_vocab* vocab, nlohmann::json request);

class LlamaChain {
 public:
  // Samplers that the request turns off are left out, and a plain temperature of 0 is llama.cpp's
  // greedy sampler, so that the chain is as fast as it can be.
  LlamaChain(const nlohmann::json& request, int32_t vocab_size,
             const std::vector<std::vector<llama_token>>& breakers = {});

  // Fills the candidate array, as llama_sampler_sample does, and runs the chain on it.
  const llama_token_data_array& Apply(std::span<const float> logits);
  llama_sampler* get() const { return chain_.get(); }
  void Accept(llama_token token) { llama_sampler_accept(chain_.get(), token); }

 private:
  std::unique_ptr<llama_sampler, void (*)(llama_sampler*)> chain_;
  std::vector<llama_token_data> candidates_;
  llama_token_data_array array_ = {};
};

}  // namespace kbt::testing

#endif  // KBT_TESTS_PEERS_LLAMA_CHAIN_H_
