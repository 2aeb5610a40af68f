// What the screened head gains inside llama.cpp, beside the engine's own head and no head at all.

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <deque>
#include <exception>
#include <numeric>
#include <span>

#include "examples/llama/model.h"
#include "kbt_llama/head.h"
#include "sampler/simd.h"
#include "tests/peers/llama_chain.h"

namespace {

using kbt::testing::Endless;
using Clock = std::chrono::steady_clock;
constexpr size_t kTokens = 32;
constexpr const char* kPrompts[] = {"The ferry left the harbour",
                                    "Here is how to bake bread. First,",
                                    "In 1905, Einstein",
                                    "def read_config(path):",
                                    "The council voted on Tuesday to",
                                    "She opened the letter and",
                                    "The best way to learn a language"};

double Quantile(std::vector<double> values, double share) {
  std::ranges::sort(values);
  return values[static_cast<size_t>(share * static_cast<double>(values.size()))];
}

enum class Kind : uint8_t { kOwn, kScreened, kHeadless };

// A context that notes when the model's body ends, and so when its head begins.
class Engine {
 public:
  Engine(const char* path, int threads, Kind kind) : kind_(kind), model(path, Params(threads)) {}

  // Microseconds from the start of a step, and from the end of its body.
  struct Times {
    std::vector<double> steps;
    std::vector<double> heads;
  };

  // Stopping after the body costs the engine time, so a run either times steps or heads.
  void Run(const char* prompt, llama_sampler* sampler, Model::Draw draw, bool times_heads,
           Times& times) {
    stops_after_body_ = times_heads || kind_ == Kind::kHeadless;
    std::vector<llama_token> input = model.Tokenize(prompt);
    llama_memory_clear(llama_get_memory(model.context()), false);
    llama_sampler_reset(sampler);
    for (size_t i = 0; i <= kTokens; ++i) {
      const Clock::time_point start = Clock::now();
      llama_token token = input.back();
      if (kind_ == Kind::kScreened) {
        const llama_batch batch =
            llama_batch_get_one(input.data(), static_cast<int32_t>(input.size()));
        if (kbt_llama::decode_and_sample(model.context(), batch, &sampler, 1, &token) != 0)
          throw std::runtime_error("llama_decode failed");
      } else {
        model.Read(input);
        if (kind_ == Kind::kOwn) token = draw(sampler, model.context(), -1);
      }
      input = {token};
      const std::chrono::duration<double, std::micro> took =
          Clock::now() - (times_heads ? body_ended_ : start);
      if (i > 0) (times_heads ? times.heads : times.steps).push_back(took.count());
    }
  }

  kbt_head_counts counts() const { return head_.counts(); }

 private:
  llama_context_params Params(int threads) {
    llama_context_params params = Model::Defaults();
    params.n_threads = params.n_threads_batch = threads;
    params.cb_eval = [](ggml_tensor* node, bool ask, void* self) {
      return static_cast<Engine*>(self)->Eval(node, ask);
    };
    params.cb_eval_user_data = this;
    return params;
  }

  bool Eval(ggml_tensor* node, bool ask) {
    const bool ends_body = stops_after_body_ && std::strcmp(node->name, "result_norm") == 0;
    if (ends_body && !ask) {
      body_ended_ = Clock::now();
      return kind_ != Kind::kHeadless;
    }
    const bool is_wanted =
        kind_ == Kind::kScreened && kbt_llama::Head::eval(node, ask, head_.eval_data());
    return is_wanted || ends_body;
  }

  const Kind kind_;
  const kbt_llama::Head head_;
  bool stops_after_body_ = false;
  Clock::time_point body_ended_;

 public:
  Model model;
};

// The median, over pairs of texts, of how many times as long `slow` took.
double Ratio(std::span<const double> slow, std::span<const double> fast) {
  std::vector<double> ratios;
  for (size_t i = 0; i < slow.size(); i += kTokens) {
    ratios.push_back(std::reduce(&slow[i], &slow[i] + kTokens) /
                     std::reduce(&fast[i], &fast[i] + kTokens));
  }
  return Quantile(ratios, 0.5);
}

struct Setting {
  const char* name;
  const char* request;
  const char* grammar;
  size_t texts;
};

void Compare(std::deque<Engine>& engines, const Setting& setting) {
  const llama_vocab* const vocab = engines[0].model.vocab();
  nlohmann::json request = Endless(vocab, nlohmann::json::parse(setting.request));
  std::vector<Engine::Times> times(engines.size());
  const kbt_head_counts before = engines[1].counts();
  for (size_t text = 0; text < 2 * setting.texts; ++text) {
    request["seed"] = text / 2;
    const kbt::testing::LlamaChain chain(request, llama_vocab_n_tokens(vocab));
    const SamplerPtr direct(kbt_llama::init(vocab, request.dump().c_str()));
    if (setting.grammar)
      kbt_llama::set_grammar(direct.get(),
                             llama_sampler_init_grammar(vocab, setting.grammar, "root"));
    for (size_t i = 0; i < engines.size(); ++i) {
      // llama.cpp's chain would test every token against a grammar, which its server avoids.
      const bool is_kbt = i == 1 || setting.grammar;
      engines[i].Run(kPrompts[text / 2 % std::size(kPrompts)], is_kbt ? direct.get() : chain.get(),
                     is_kbt ? Model::Draw(kbt_llama::sample) : llama_sampler_sample, text % 2 == 1,
                     times[i]);
    }
  }
  const kbt_head_counts after = engines[1].counts();
  const double percent =
      100.0 / static_cast<double>(after.draws - before.draws) / llama_vocab_n_tokens(vocab);
  std::printf("%s: %.1f %% tightened, %.2f %% opened, %d whole rows\n", setting.name,
              static_cast<double>(after.tightened - before.tightened) * percent,
              static_cast<double>(after.opened - before.opened) * percent,
              static_cast<int>(after.whole_rows - before.whole_rows));
  for (size_t i = 0; i < engines.size(); ++i) {
    std::printf("  %-9s head and draw %6.0f us, p99 %6.0f, %6.2fx; step %6.0f us, %.2fx\n",
                std::array{"llama.cpp", "kbt", "no head", "rival"}[std::min<size_t>(i, 3)],
                Quantile(times[i].heads, 0.5), Quantile(times[i].heads, 0.99),
                Ratio(times[0].heads, times[i].heads), Quantile(times[i].steps, 0.5),
                Ratio(times[0].steps, times[i].steps));
  }
}

// The percentage of steps at which `other`, given the same text and noise, draws another token.
double Changed(const Model& model, const Model& other) {
  size_t changed = 0;
  for (size_t text = 0; text < std::size(kPrompts); ++text) {
    const SamplerPtr sampler(
        kbt_llama::init(model.vocab(), Endless(model.vocab(), {{"seed", text}}).dump().c_str()));
    std::vector<llama_token> input = model.Tokenize(kPrompts[text]);
    for (const Model* each : {&model, &other})
      llama_memory_clear(llama_get_memory(each->context()), false);
    for (size_t i = 0; i < 2 * kTokens; ++i) {
      for (const Model* each : {&model, &other}) each->Read(input);
      const SamplerPtr twin(llama_sampler_clone(sampler.get()));
      input = {kbt_llama::sample(sampler.get(), model.context(), -1)};
      changed += kbt_llama::sample(twin.get(), other.context(), -1) != input[0];
    }
  }
  return 100.0 * static_cast<double>(changed) / (2 * kTokens * std::size(kPrompts));
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc < 4)
    throw std::runtime_error("usage: in_llama THREADS defaults|all MODEL.gguf [RIVAL.gguf...]");
  if (const char* target = std::getenv("KBT_SIMD"); target && !kbt::SetSimdTarget(target).ok())
    throw std::runtime_error("KBT_SIMD names no instruction set of this CPU");
  const int threads = std::stoi(argv[1]);
  std::deque<Engine> engines;
  for (const Kind kind : {Kind::kOwn, Kind::kScreened, Kind::kHeadless})
    engines.emplace_back(argv[3], threads, kind);
  for (int i = 4; i < argc; ++i) engines.emplace_back(argv[i], threads, Kind::kOwn);
  const Clock::time_point start = Clock::now();
  engines[1].model.Read({0});
  std::printf("The first step, which makes the screen: %.2f s\n",
              std::chrono::duration<double>(Clock::now() - start).count());
  Compare(engines, {"defaults", "{}", nullptr, 28});
  if (std::strcmp(argv[2], "all") != 0) return 0;
  for (size_t i = 1; i < engines.size(); ++i) {
    if (i != 2)
      std::printf("%s changes %.1f %% of tokens\n", i == 1 ? "kbt" : argv[i + 1],
                  Changed(engines[0].model, engines[i].model));
  }
  while (engines.size() > 3) engines.pop_back();
  Compare(engines, {"top-p alone", R"({"top_k": 0, "min_p": 0})", nullptr, 7});
  Compare(engines, {"a JSON grammar", "{}",
                    R"(root ::= "[" ("\"" [^"\\\x00-\x1F]{1,30} "\", ")* "0]" root)", 7});
} catch (const std::exception& error) {
  std::fprintf(stderr, "error: %s\n", error.what());
  return 1;
}
