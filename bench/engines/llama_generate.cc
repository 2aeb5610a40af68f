// Whole tokens a second in llama.cpp, model included, with its own sampler and with kbt's.

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <exception>
#include <numeric>
#include <span>

#include "examples/llama/model.h"
#include "kbt_llama.h"
#include "tests/peers/llama_chain.h"

namespace {

using Clock = std::chrono::steady_clock;

double SecondsSince(Clock::time_point start) {
  return std::chrono::duration<double>(Clock::now() - start).count();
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

// The sampler is not told the prompt, which a grammar in a chain would refuse.
void Write(const Model& model, Route& route) {
  constexpr size_t kTokens = 60;
  llama_memory_clear(llama_get_memory(model.context()), false);
  llama_sampler_reset(route.sampler);
  std::vector<llama_token> input = model.Tokenize("The ferry left the harbour");
  const Clock::time_point start = Clock::now();
  for (size_t i = 0; i < kTokens; ++i) {
    model.Read(input);
    llama_synchronize(model.context());
    const Clock::time_point decoded = Clock::now();
    input = {route.draw(route.sampler, model.context(), -1)};
    route.micros.push_back(1e6 * SecondsSince(decoded));
    if (llama_vocab_is_eog(model.vocab(), input[0])) throw std::runtime_error("the text ended");
  }
  route.rates.push_back(kTokens / SecondsSince(start));
}

void Time(const Model& model, const char* setting, std::span<Route> routes) {
  for (int repetition = 0; repetition < 15; ++repetition) {
    for (Route& route : routes) Write(model, route);
  }
  for (const Route& route : routes) {
    std::printf("| %s | %s | %.1f | %.0f |\n", setting, route.name, Median(route.rates),
                std::reduce(route.micros.begin(), route.micros.end()) /
                    static_cast<double>(route.micros.size()));
  }
}

SamplerPtr Chain(std::initializer_list<llama_sampler*> links) {
  SamplerPtr chain(llama_sampler_chain_init(llama_sampler_chain_default_params()));
  for (llama_sampler* link : links) {
    if (link) llama_sampler_chain_add(chain.get(), link);
  }
  return chain;
}

void Compare(Model& model, const char* setting, int top_k, const char* rules) {
  const nlohmann::json endless =
      kbt::testing::Endless(model.vocab(), {{"top_k", top_k}, {"seed", 1}});
  const auto grammar = [&] {
    return rules ? llama_sampler_init_grammar(model.vocab(), rules, "root") : nullptr;
  };
  const kbt::testing::LlamaChain links(endless, llama_vocab_n_tokens(model.vocab()));
  const SamplerPtr own = Chain({grammar(), llama_sampler_clone(links.get())});
  const SamplerPtr direct(kbt_llama::init(model.vocab(), endless.dump().c_str()));
  const SamplerPtr chained = Chain({grammar(), llama_sampler_clone(direct.get())});
  kbt_llama::set_grammar(direct.get(), grammar());
  Route routes[] = {
      {"llama.cpp", own.get(), llama_sampler_sample},
      {"kbt in a chain", chained.get(), llama_sampler_sample},
      {"kbt direct", direct.get(), kbt_llama::sample},
  };
  Time(model, setting, routes);
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 2) throw std::runtime_error("usage: llama_generate MODEL.gguf");
  Model model(argv[1]);
  std::puts("| setting | sampler | tokens a second | us a draw |\n|---|---|--:|--:|");
  Compare(model, "defaults", 40, nullptr);
  Compare(model, "top-k off", 0, nullptr);
  Compare(model, "grammar", 40, R"(root ::= "[" ("\"" [^"\\\x00-\x1F]{1,30} "\", ")* "0]" root)");
} catch (const std::exception& error) {
  std::fprintf(stderr, "error: %s\n", error.what());
  return 1;
}
