// Whole tokens a second in llama.cpp, model included, with its own sampler and with kbt's.

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <exception>

#include "examples/llama/model.h"
#include "kbt_llama.h"
#include "tests/peers/llama_chain.h"

namespace {

using Clock = std::chrono::steady_clock;

double SecondsSince(Clock::time_point start) {
  return std::chrono::duration<double>(Clock::now() - start).count();
}

double seconds_drawing = 0;

template <Model::Draw kDraw>
llama_token Timed(llama_sampler* sampler, llama_context* context, int32_t index) {
  llama_synchronize(context);
  const Clock::time_point start = Clock::now();
  const llama_token token = kDraw(sampler, context, index);
  seconds_drawing += SecondsSince(start);
  return token;
}

struct Route {
  const char* name;
  llama_sampler* sampler;
  Model::Draw draw;
  std::vector<double> rates = {};
  std::vector<double> micros = {};
};

double Median(std::vector<double> values) {
  std::ranges::sort(values);
  return values[values.size() / 2];
}

void Compare(Model& model, int top_k) {
  // End-of-text is banned, so that every route writes as many tokens.
  const nlohmann::json request = {
      {"top_k", top_k}, {"seed", 1}, {"logit_bias", {{llama_vocab_eos(model.vocab()), false}}}};
  const kbt::testing::LlamaChain own(request, llama_vocab_n_tokens(model.vocab()));
  const SamplerPtr ours(kbt_llama::init(model.vocab(), request.dump().c_str()));
  const SamplerPtr chain(llama_sampler_chain_init(llama_sampler_chain_default_params()));
  llama_sampler_chain_add(chain.get(), llama_sampler_clone(ours.get()));
  Route routes[] = {
      {"llama.cpp", own.get(), Timed<llama_sampler_sample>},
      {"kbt in a chain", chain.get(), Timed<llama_sampler_sample>},
      {"kbt direct", ours.get(), Timed<kbt_llama::sample>},
  };
  constexpr size_t kTokens = 100;
  for (int repetition = 0; repetition < 7; ++repetition) {
    for (Route& route : routes) {
      seconds_drawing = 0;
      const Clock::time_point start = Clock::now();
      if (model.Generate("The ferry left the harbour", kTokens, route.sampler, route.draw).size() !=
          kTokens) {
        throw std::runtime_error("the text ended early");
      }
      route.rates.push_back(kTokens / SecondsSince(start));
      route.micros.push_back(1e6 * seconds_drawing / kTokens);
    }
  }
  for (const Route& route : routes) {
    std::printf("| %d | %s | %.1f | %.0f |\n", top_k, route.name, Median(route.rates),
                Median(route.micros));
  }
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 2) throw std::runtime_error("usage: llama_generate MODEL.gguf");
  Model model(argv[1]);
  std::puts("| top-k | sampler | tokens a second | us a draw |\n|--:|---|--:|--:|");
  Compare(model, 40);
  Compare(model, 0);
} catch (const std::exception& error) {
  std::fprintf(stderr, "error: %s\n", error.what());
  return 1;
}
