// kbt inside llama.cpp, with a real model. $KBT_GGUF names the file.

#include <cstdlib>

#include "examples/llama/model.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "kbt_llama.h"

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

TEST(Generate, GreedyTextIsLlamaCppsOwn) {
  const Tokens own = ByChain({llama_sampler_init_greedy()});
  ASSERT_EQ(own.size(), 32);
  EXPECT_EQ(Direct(R"({"temperature": 0})"), own);
  EXPECT_EQ(Direct(R"({"temperature": 0, "repeat_penalty": 1.2})"),
            ByChain({llama_sampler_init_penalties(64, 1.2f, 0, 0), llama_sampler_init_greedy()}));
}

TEST(Generate, BreakersResolveAsLlamaCppResolvesThem) {
  const char* breakers[] = {"\n", "ry le"};
  const Tokens own =
      ByChain({llama_sampler_init_dry(Gpt2().vocab(), 1024, 3, 1.75f, 1, -1, breakers, 2),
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

}  // namespace
