// kbt inside llama.cpp, with a real model. $KBT_GGUF names the file.

#include <algorithm>
#include <concepts>
#include <cstdlib>
#include <span>

#include "examples/llama/model.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "kbt_llama.h"
#include "kbt_llama/head.h"

namespace {

using ::testing::HasSubstr;
using Tokens = std::vector<llama_token>;
using Candidates = std::vector<llama_token_data>;

constexpr char kPrompt[] = "The ferry left the harbour";

Model& Gpt2() {
  static Model model(std::getenv("KBT_GGUF"));
  return model;
}

llama_sampler* Kbt(const char* options, const char* dialect = "llama.cpp") {
  static const kbt_llama::Vocab vocab(Gpt2().vocab());
  return kbt_llama::init(vocab, options, dialect);
}

SamplerPtr Chain(const std::vector<llama_sampler*>& samplers) {
  SamplerPtr chain(llama_sampler_chain_init(llama_sampler_chain_default_params()));
  for (llama_sampler* sampler : samplers) llama_sampler_chain_add(chain.get(), sampler);
  return chain;
}

Tokens ByChain(const std::vector<llama_sampler*>& samplers) {
  return Gpt2().Generate(kPrompt, 32, Chain(samplers).get(), llama_sampler_sample);
}

Tokens Direct(const char* options) {
  return Gpt2().Generate(kPrompt, 32, SamplerPtr(Kbt(options)).get(), kbt_llama::sample);
}

// It takes its arguments as b9222 has them, or as later releases do.
template <class... Arguments>
llama_sampler* Dry(auto init, Arguments... arguments) {
  if constexpr (std::invocable<decltype(init), llama_vocab*, Arguments...>) {
    return init(Gpt2().vocab(), arguments...);
  } else {
    return init(Gpt2().vocab(), 1024, arguments...);
  }
}

// Returns the selected token, and leaves the kept candidates.
llama_token Apply(llama_sampler* sampler, Candidates& candidates) {
  llama_token_data_array array = {candidates.data(), candidates.size(), -1, true};
  llama_sampler_apply(sampler, &array);
  candidates = Candidates(array.data, array.data + array.size);
  return candidates.at(array.selected).id;
}

llama_token Apply(llama_sampler* sampler, Candidates&& candidates) {
  return Apply(sampler, candidates);
}

Candidates Even(llama_token count) {
  Candidates candidates;
  for (llama_token id = count; id-- > 0;) candidates.push_back({id, 0, 0});
  return candidates;
}

TEST(Generate, BreakersResolveAsLlamaCppResolvesThem) {
  const char* breakers[] = {"\n", "ry le"};
  const Tokens own = ByChain({Dry(llama_sampler_init_dry, 3.0f, 1.75f, 1, 1024, breakers, 2),
                              llama_sampler_init_greedy()});
  EXPECT_EQ(
      Direct(
          R"({"temperature": 0, "dry_multiplier": 3, "dry_allowed_length": 1, "dry_sequence_breakers": ["\n", "ry le"]})"),
      own);
  EXPECT_NE(Direct(R"({"temperature": 0})"), own);
}

TEST(Generate, BothRoutesGiveASeedsTokens) {
  for (const char* options :
       {R"({"seed": 1, "presence_penalty": 1})",
        R"({"seed": 2, "mirostat": 1, "ignore_eos": true})", R"({"seed": 3, "samplers": "t"})"}) {
    const Tokens direct = Direct(options);
    EXPECT_GT(direct.size(), 8);
    EXPECT_EQ(ByChain({Kbt(options)}), direct) << options;
  }
  EXPECT_NE(Direct(R"({"seed": 1})"), Direct(R"({"seed": 2})"));
}

TEST(Generate, ItFollowsOtherSamplersInAChain) {
  EXPECT_EQ(ByChain({llama_sampler_init_top_k(5), Kbt(R"({"seed": 1})", "kbt")}),
            ByChain({Kbt(R"({"seed": 1, "top_k": 5})", "kbt")}));
}

TEST(Generate, TextAndEndOfGenerationComeFromTheVocabulary) {
  EXPECT_THAT(Gpt2().Text(Direct(R"({"temperature": 0, "logit_bias": [[" penguin", 100]]})")),
              ::testing::MatchesRegex("( pengu|in)+"));
  EXPECT_EQ(Direct(R"({"logit_bias": [[50256, 100]]})").size(), 0);
  EXPECT_EQ(Direct(R"({"logit_bias": [[50256, 100]], "ignore_eos": true})").size(), 32);
  EXPECT_EQ(Kbt(R"({"top_k": "many"})"), nullptr);
  EXPECT_THAT(kbt_last_error(), HasSubstr("top_k"));
}

TEST(Apply, LeavesTheKeptCandidatesWithTheirProbabilities) {
  const SamplerPtr sampler(Kbt(R"({"top_k": 2})", "kbt"));
  Candidates candidates = {{900, 1, 0}, {7, std::log(3.0f) + 1, 0}, {8, 0, 0}, {9, -INFINITY, 0}};
  Apply(sampler.get(), candidates);
  const auto kept = [](llama_token id, float p) {
    return ::testing::FieldsAre(id, ::testing::_, ::testing::FloatNear(p, 1e-6f));
  };
  EXPECT_THAT(candidates, ::testing::ElementsAre(kept(7, 0.75f), kept(900, 0.25f)));
}

// A host that tests the token against a grammar applies again, with the illegal ones masked.
TEST(Apply, TwiceForOneTokenIsAsIfOnce) {
  const SamplerPtr twice(Kbt(R"({"seed": 1, "mirostat": 2, "mirostat_tau": 8})"));
  const SamplerPtr once(llama_sampler_clone(twice.get()));
  for (int step = 0; step < 50; ++step) {
    Apply(twice.get(), Even(200));
    const llama_token token = Apply(twice.get(), Even(100));
    ASSERT_EQ(Apply(once.get(), Even(100)), token);
    for (llama_sampler* sampler : {twice.get(), once.get()}) llama_sampler_accept(sampler, token);
  }
}

TEST(Accept, BeforeTheFirstApplyIsThePromptAndACloneKeepsIt) {
  const SamplerPtr sampler(
      Kbt(R"({"temperature": 0, "presence_penalty": 1})", "kbt"));  // It skips the prompt.
  for (int run = 0; run < 2; ++run) {
    llama_sampler_accept(sampler.get(), 0);
    EXPECT_EQ(Apply(sampler.get(), Even(3)), 0);
    llama_sampler_accept(sampler.get(), 0);
    const SamplerPtr clone(llama_sampler_clone(sampler.get()));
    llama_sampler_reset(sampler.get());
    EXPECT_EQ(Apply(clone.get(), Even(3)), 1);
  }
}

TEST(Apply, AnErrorSelectsTheEndAndIsKept) {
  const SamplerPtr sampler(Kbt("{}"));
  const std::tuple<Candidates, kbt_status, const char*> cases[] = {
      {{{5, NAN, 0}}, KBT_BAD_LOGIT, "token 5"},
      {{{5, -INFINITY, 0}}, KBT_NO_CANDIDATE, "no_candidate"},
      {{}, KBT_NO_CANDIDATE, "no_candidate"},
      {{{-1, 0, 0}}, KBT_BAD_ARGUMENT, "outside"},
      {{{5, 0, 0}, {5, 1, 0}}, KBT_BAD_ARGUMENT, "twice"},
  };
  for (auto [candidates, status, words] : cases) {
    EXPECT_EQ(Apply(sampler.get(), candidates), llama_vocab_eos(Gpt2().vocab()));
    EXPECT_EQ(Apply(sampler.get(), Even(3)), llama_vocab_eos(Gpt2().vocab()));
    EXPECT_EQ(kbt_llama::status(sampler.get()), status);
    EXPECT_THAT(kbt_llama::message(sampler.get()), HasSubstr(words));
    llama_sampler_reset(sampler.get());
    EXPECT_LT(Apply(sampler.get(), Even(3)), 3);
  }
  // Through the host's own loop, with its assertion on what was selected.
  llama_sampler* doomed = Kbt(R"({"allowed_token_ids": []})", "kbt");
  const SamplerPtr chain = Chain({doomed});
  EXPECT_EQ(Gpt2().Generate(kPrompt, 4, chain.get(), llama_sampler_sample).size(), 0);
  EXPECT_EQ(kbt_llama::status(doomed), KBT_NO_CANDIDATE);
  EXPECT_EQ(kbt_llama::status(chain.get()), KBT_BAD_ARGUMENT);
}

constexpr char kBraces[] = R"(root ::= "{" [a-z]{1,12} "}")";
constexpr char kList[] = R"(root ::= " [" ([0-9]+ | "'" [a-z ]+ "'") (", " [a-z0-9]+){3,} "]")";

llama_sampler* Grammar(const char* rules) {
  return llama_sampler_init_grammar(Gpt2().vocab(), rules, "root");
}

SamplerPtr Under(const char* rules, const char* options) {
  SamplerPtr sampler(Kbt(options));
  EXPECT_EQ(kbt_llama::set_grammar(sampler.get(), Grammar(rules)), KBT_OK);
  return sampler;
}

// Draws again and again from one row, and accepts no prompt, which a grammar in a chain would
// refuse.
class OneRow : public ::testing::Test {
 protected:
  void SetUp() override {
    llama_memory_clear(llama_get_memory(Gpt2().context()), false);
    Gpt2().Read(Gpt2().Tokenize(kPrompt));
  }

  static Tokens Draw(const SamplerPtr& sampler, size_t count,
                     Model::Draw draw = kbt_llama::sample) {
    Tokens tokens;
    while (tokens.size() < count && (tokens.empty() || tokens.back() != kEnd))
      tokens.push_back(draw(sampler.get(), Gpt2().context(), -1));
    return tokens;
  }

  static constexpr llama_token kEnd = 50256;
};

TEST_F(OneRow, AGrammarGivesTheTokensOfItsWholeMask) {
  for (const char* options :
       {R"({"seed": 1})", R"({"seed": 2, "top_k": 0, "min_p": 0, "repeat_penalty": 2})",
        R"({"seed": 3, "mirostat": 2})", R"({"temperature": 0})"}) {
    const Tokens whole = Draw(Chain({Grammar(kList), Kbt(options)}), 10, llama_sampler_sample);
    EXPECT_THAT(Gpt2().Text(whole), ::testing::StartsWith(" ["));
    EXPECT_EQ(Draw(Under(kList, options), 10), whole) << options;
    EXPECT_EQ(Draw(Under(kList, options), 10, llama_sampler_sample), whole);
  }
}

TEST_F(OneRow, ARequestThatAGrammarCannotMeetIsAnErrorAndNoAbort) {
  for (const char* options : {R"({"logit_bias": [["{", false]]})", R"({"ignore_eos": true})"}) {
    llama_sampler* const in_chain = Kbt(options);
    const SamplerPtr chain = Chain({Grammar(kBraces), in_chain});
    EXPECT_EQ(Draw(chain, 20, llama_sampler_sample).back(), kEnd);
    EXPECT_EQ(kbt_llama::status(in_chain), KBT_NO_CANDIDATE);
    const SamplerPtr direct = Under(kBraces, options);
    EXPECT_EQ(Draw(direct, 20).back(), LLAMA_TOKEN_NULL);
    EXPECT_THAT(kbt_llama::message(direct.get()), HasSubstr("no_candidate"));
  }
  const SamplerPtr forced = Under(kBraces, "{}");
  kbt_push(kbt_llama::handle(forced.get()), kEnd);
  EXPECT_EQ(Draw(forced, 1), Tokens{LLAMA_TOKEN_NULL});
  EXPECT_THAT(kbt_llama::message(forced.get()), HasSubstr("grammar"));
}

TEST_F(OneRow, AGrammarFollowsRewindsCopiesAndTurns) {
  const SamplerPtr sampler = Under(kList, R"({"temperature": 2, "top_k": 0, "seed": 1})");
  const Tokens first = Draw(sampler, 3);
  const char* json = nullptr;
  ASSERT_EQ(kbt_llama::save(sampler.get(), &json), KBT_OK);
  const SamplerPtr loaded(kbt_llama::load(Gpt2().get(), json));
  const SamplerPtr unruled(kbt_llama::load(Gpt2().get(), json));
  EXPECT_EQ(Draw(unruled, 1), Tokens{LLAMA_TOKEN_NULL});
  EXPECT_THAT(kbt_llama::message(unruled.get()), HasSubstr("saved with a grammar"));
  kbt_llama::set_grammar(loaded.get(), Grammar(kList));
  const SamplerPtr same(llama_sampler_clone(sampler.get()));
  const SamplerPtr other(kbt_llama::branch(sampler.get(), 0));

  const Tokens rest = Draw(sampler, 12);
  EXPECT_EQ(Draw(loaded, 12), rest);
  EXPECT_EQ(Draw(same, 12), rest);
  EXPECT_NE(Draw(other, 12), rest);
  ASSERT_EQ(kbt_llama::rewind(sampler.get(), first.size() + rest.size()), KBT_OK);
  EXPECT_EQ(Draw(sampler, 3), first);
  ASSERT_EQ(kbt_llama::append_prompt(sampler.get(), rest.data(), 1), KBT_OK);
  EXPECT_THAT(Gpt2().Text(Draw(sampler, 2)), ::testing::StartsWith(" ["));
  EXPECT_EQ(kbt_llama::rewind(sampler.get(), 3), KBT_BAD_ARGUMENT);
}

TEST_F(OneRow, LogprobsAndTheSeedArePublic) {
  const SamplerPtr sampler = Under(R"(root ::= "{")", R"({"seed": 12345678901})");
  EXPECT_EQ(kbt_llama::seed(sampler.get()), 12345678901);
  const std::span logits(llama_get_logits_ith(Gpt2().context(), -1), 50257);
  double z = 0;
  for (const double logit : logits) z += std::exp(logit);
  kbt_logprobs logprobs = {};
  const llama_token token =
      kbt_llama::sample_with_logprobs(sampler.get(), Gpt2().context(), -1, &logprobs);
  EXPECT_EQ(Gpt2().Text({token}), "{");
  EXPECT_NEAR(logprobs.logprob, logits[token] - std::log(z), 1e-6);
}

TEST(Backend, TheDirectCallReadsWhatABackendSamplerLeft) {
  for (const bool chooses : {false, true}) {
    const SamplerPtr backend =
        Chain({chooses ? llama_sampler_init_greedy() : llama_sampler_init_top_k(40)});
    llama_sampler_seq_config config = {0, backend.get()};
    llama_context_params params = Model::Defaults();
    params.samplers = &config;
    params.n_samplers = 1;
    Model model(std::getenv("KBT_GGUF"), params);
    const SamplerPtr sampler(Kbt(R"({"seed": 1})", "kbt"));
    const Tokens direct = model.Generate(kPrompt, 6, sampler.get(), kbt_llama::sample);
    EXPECT_EQ(kbt_llama::status(sampler.get()), KBT_OK);
    const SamplerPtr on_the_cpu(
        Kbt(chooses ? R"({"temperature": 0})" : R"({"seed": 1, "top_k": 40})", "kbt"));
    EXPECT_EQ(direct, Gpt2().Generate(kPrompt, 6, on_the_cpu.get(), llama_sampler_sample));
  }
}

template <class V>
constexpr bool kSuppresses =
    requires(const V* vocab) { llama_vocab_get_suppress_tokens(vocab, nullptr); };

TEST(Model, GivesItsDefaultsAndSuppressesItsTokens) {
  Model model(std::getenv("KBT_GGUF_WITH_DEFAULTS"));
  const auto options = [&](const kbt_llama::Vocab& vocab, const char* request) {
    const SamplerPtr sampler(kbt_llama::init(vocab, request));
    const char* json = "";
    kbt_get_options(kbt_llama::handle(sampler.get()), &json);
    return std::string(json);
  };
  EXPECT_EQ(options(model.get(), R"({"top_p": 0.5})"),
            options(model.vocab(),
                    R"({"samplers": "tkp", "temperature": 0.6, "top_k": 20, "top_p": 0.5})"));

  // The file suppresses token 5, which only later releases of llama.cpp read.
  const SamplerPtr sampler(kbt_llama::init(model.get(), R"({"logit_bias": [[5, 100], [6, 50]]})"));
  for (const Model::Draw draw : {kbt_llama::sample, llama_sampler_sample})
    EXPECT_EQ(model.Generate(kPrompt, 1, sampler.get(), draw),
              Tokens{kSuppresses<llama_vocab> ? 6 : 5});
}

// As Model::Generate, through the call that may skip the head.
Tokens Skipping(const Model& model, size_t count, llama_sampler* sampler) {
  Tokens input = model.Tokenize(kPrompt);
  llama_memory_clear(llama_get_memory(model.context()), false);
  llama_sampler_reset(sampler);
  for (const llama_token token : input) llama_sampler_accept(sampler, token);
  Tokens output;
  for (llama_token token = 0; output.size() < count; input = {token}) {
    const llama_batch batch = llama_batch_get_one(input.data(), static_cast<int32_t>(input.size()));
    EXPECT_EQ(kbt_llama::decode_and_sample(model.context(), batch, &sampler, 1, &token), 0);
    if (llama_vocab_is_eog(model.vocab(), token)) break;
    output.push_back(token);
  }
  return output;
}

TEST(Head, DrawsTheSameTokensAndNoOneReadsAStaleRow) {
  const kbt_llama::Head head;
  Model model(std::getenv("KBT_GGUF"), head.with(Model::Defaults()));
  const SamplerPtr plain(Kbt(R"({"seed": 1, "presence_penalty": 1})"));
  const SamplerPtr listing = Under(kList, R"({"seed": 2})");
  for (llama_sampler* sampler : {plain.get(), listing.get()})
    EXPECT_EQ(Skipping(model, 16, sampler),
              Gpt2().Generate(kPrompt, 16, sampler, kbt_llama::sample));
  const uint64_t draws = head.counts().draws;
  EXPECT_GT(draws, 20);
  EXPECT_EQ(head.counts().whole_rows, 0);

  // A step that kbt did not begin is whole.
  const SamplerPtr greedy(llama_sampler_init_greedy());
  EXPECT_EQ(model.Generate(kPrompt, 8, greedy.get(), llama_sampler_sample),
            Gpt2().Generate(kPrompt, 8, greedy.get(), llama_sampler_sample));
  EXPECT_EQ(head.counts().draws, draws);

  // One that it did leaves its token to any other sampler, and its logits to whoever asks.
  const size_t size = llama_vocab_n_tokens(model.vocab());
  for (const llama_token forced : {0, 1, 13, 40'000}) {
    const std::string request = R"({"logit_bias": [[)" + std::to_string(forced) + ", 100]]}";
    const SamplerPtr biased(Kbt(request.c_str()));
    ASSERT_EQ(Skipping(model, 2, biased.get()),
              Gpt2().Generate(kPrompt, 2, biased.get(), kbt_llama::sample));
    const auto is_nan = [](float logit) { return std::isnan(logit); };
    EXPECT_TRUE(std::ranges::none_of(std::span(llama_get_logits(model.context()), size), is_nan));
    EXPECT_EQ(llama_sampler_sample(greedy.get(), model.context(), -1), forced);
    const float* const ours = kbt_llama::logits(model.context(), -1);
    const float* const theirs = llama_get_logits(Gpt2().context());
    for (size_t id = 0; id < size; ++id) ASSERT_NEAR(ours[id], theirs[id], 1e-3) << id;
  }
}

}  // namespace
