#include "sampler/dialects.h"

#include "sampler/dialects/flags.h"
#include "tests/support/cases.h"
#include "tests/support/testing.h"

namespace kbt::testing {
namespace {

using enum Dialect;
using ::testing::ElementsAre;
using ::testing::UnorderedElementsAre;

const Vocabulary kWords = {.texts = {"a", " a", "b", "x:", "\n", "</s>", "xa", "ab"},
                           .end_of_generation = {5}};

Options Read(std::string_view json, Dialect dialect, const Vocabulary* vocabulary = nullptr) {
  return ReadOptions(json, dialect, vocabulary).value();
}

Ids Kept(std::string_view json, Dialect dialect, const Row& weights = {50, 25, 15, 10}) {
  return Make(Read(json, dialect)).Probabilities(LogOf(weights)).value().ids;
}

TEST(Kbt, OptionsSurviveJson) {
  for (uint64_t seed = 0; seed < 500; ++seed) {
    Dice dice(seed);
    Options options = RandomStages(dice, 0.3);
    AddRandomEdits(options, {0, 7, 262143}, dice);
    if (seed % 10 == 0) options.allowed_token_ids = Ids{};
    Sampler read = Make(Read(ToJson(options), kKbt));
    ASSERT_THAT(read.SetWatermarkKey(options.watermark_key), IsOk());
    ASSERT_EQ(read.options(), options) << ToJson(options);
  }
}

TEST(Kbt, Version1StaysReadable) {
  const Options options = {
      .top_k = 5, .seed = UINT64_MAX, .order = {Stage::kTopK}, .logit_bias = {{3, -kInf}}};
  const std::string json =
      R"({"logit_bias":[[3,"-inf"]],"order":["top_k"],"seed":18446744073709551615,"top_k":5,"version":)";
  EXPECT_EQ(ToJson(options), json + "4}");
  EXPECT_EQ(Read(json + "1}", kKbt), options);
}

TEST(Kbt, ReadsWhatClientsSend) {
  EXPECT_EQ(
      Read("\xEF\xBB\xBF{\"top_k\": 40.0, \"top_p\": null, \"logit_bias\": {\"7\": false}}", kKbt),
      (Options{.top_k = 40, .logit_bias = {{7, -kInf}}}));
}

TEST(Kbt, RefusesByName) {
  const std::string deep =
      R"({"order": )" + std::string(200'000, '[') + std::string(200'000, ']') + "}";
  const std::string only_looks_deep = R"({"order": "\")" + std::string(300, '[') + "\"}";
  const std::pair<std::string_view, std::string_view> cases[] = {
      {R"({"temprature": 1})", "unknown option \"temprature\""},
      {R"({"top_k": 1.5})", "top_k: expected a whole number; got 1.5"},
      {R"({"top_k": true})", "top_k"},
      {R"({"top_k": 18446744073709551615})", "top_k"},
      {R"({"seed": -1})", "seed"},
      {R"({"top_p": "0.9"})", "top_p: expected a number"},
      {R"({"top_p": 2})", "top_p must be from 0 to 1"},
      {R"({"top_p": NaN})", "not valid JSON"},
      {R"({"top_p": 1e999})", "not valid JSON"},
      {R"({"logit_bias": {"cat": 1}})", "logit_bias: text needs"},
      {R"({"allowed_token_ids": [4294967296]})", "allowed_token_ids"},
      {R"({"order": ["top_k", "penalties"]})", "edits, bans and masks always come first"},
      {R"({"version": 5})", "version"},
      {"[1]", "expected a JSON object"},
      {"", "not valid JSON"},
      {deep, "at most 256 deep"},
      {only_looks_deep, "order"},
  };
  for (const auto& [json, words] : cases) EXPECT_THAT(ReadOptions(json).status(), IsRefused(words));
}

TEST(Flags, TakeWhatPeopleType) {
  Options o;
  for (const auto& [name, text] : {std::pair("top_p", ".5"),
                                   {"order", "top_p, top_k"},
                                   {"logit_bias", "5=-1,7=-inf"},
                                   {"eos_token_ids", "2"},
                                   {"banned_sequences", "[[1,2]]"},
                                   {"top_k_keeps_ties", "true"}}) {
    EXPECT_THAT(internal::SetOption(o, name, text), IsOk());
  }
  EXPECT_EQ(o, (Options{.top_p = 0.5,
                        .order = {Stage::kTopP, Stage::kTopK},
                        .top_k_keeps_ties = true,
                        .logit_bias = {{5, -1}, {7, -kInf}},
                        .banned_sequences = {{1, 2}},
                        .eos_token_ids = {2}}));
  EXPECT_THAT(internal::SetOption(o, "top_k", "many"), IsRefused("top_k: expected a whole number"));
  EXPECT_THAT(internal::SetOption(o, "topk", "1"), IsRefused("unknown option"));
}

TEST(Dialects, EachHasItsOrder) {
  const char* hot = R"({"do_sample": true, "temperature": 2, "top_p": 0.7})";
  for (const Dialect dialect : {kOpenAi, kTransformers, kVllm})
    EXPECT_THAT(Kept(hot, dialect), ElementsAre(0, 1, 2));
  EXPECT_THAT(Kept(hot, kLlamaCpp), ElementsAre(0, 1));
  const char* both = R"({"do_sample": true, "min_p": 0.4, "top_p": 0.6})";
  for (const Dialect dialect : {kTransformers, kLlamaCpp})
    EXPECT_THAT(Kept(both, dialect), ElementsAre(0, 1));
  EXPECT_THAT(Kept(both, kVllm), ElementsAre(0));
}

TEST(Dialects, EachHasItsTieRuleAndDefaults) {
  const char* two = R"({"do_sample": true, "top_k": 2})";
  EXPECT_THAT(Kept(two, kLlamaCpp, {2, 1, 1}), ElementsAre(0, 1));
  EXPECT_THAT(Kept(two, kTransformers, {2, 1, 1}), ElementsAre(0, 1, 2));
  EXPECT_THAT(Kept(two, kVllm, {2, 1, 1}), ElementsAre(0, 1, 2));
  EXPECT_THAT(Kept(R"({"temperature": 0.7, "top_k": 3})", kTransformers), ElementsAre(0));
  EXPECT_EQ(Read(R"({"do_sample": true})", kTransformers).top_k, 50);
  EXPECT_EQ(Read("{}", kOpenAi), Options());
}

TEST(Dialects, OtherKeysPass) {
  const char* request =
      R"({"model": "m", "messages": [{"role": "user"}], "max_tokens": 9, "n": 2, "stop": ["x"], "logprobs": true,
      "top_k": 0, "top_n_sigma": -1, "min_keep": 0, "repeat_penalty": 1, "repeat_last_n": 64,
      "num_beams": 1, "bad_words": [], "logits_processors": null, "min_p": 0, "response_format": {"type": "json_object"}})";
  for (const Dialect dialect : {kOpenAi, kTransformers, kLlamaCpp, kVllm})
    EXPECT_THAT(ReadOptions(request, dialect).status(), IsOk());
}

TEST(Dialects, WhatCannotBeHonouredIsRefusedByName) {
  const std::tuple<Dialect, std::string_view, std::string_view> cases[] = {
      {kTransformers, R"({"num_beams": 4})", "num_beams"},
      {kTransformers, R"({"forced_eos_token_id": 0})", "forced_eos_token_id"},
      {kTransformers, R"({"do_sample": true, "temperature": 0})", "do_sample"},
      {kOpenAi, R"({"top_k": 5})", "top_k: kbt cannot honour this in the openai dialect"},
      {kOpenAi, R"({"extra_body": {"top_k": 5}})", "extra_body"},
      {kLlamaCpp, R"({"repeat_penalty": 0})", "repeat_penalty"},
      {kOpenAi, R"({"temperature": 2.5})", "temperature"},
      {kOpenAi, R"({"logit_bias": {"1": 101}})", "logit_bias"},
      {kVllm, R"({"bad_words": ["a"]})", "bad_words: this needs a vocabulary"},
      {kVllm, R"({"min_tokens": 2})", "min_tokens"},
      {kVllm, R"({"top_p": 0})", "top_p"},
      {kVllm, R"({"top_k": -2})", "top_k"},
      {kVllm, R"({"allowed_token_ids": []})", "allowed_token_ids"},
      {kVllm, R"({"thinking_token_budget": 0})", "needs reasoning_end"},
      {kLlamaCpp, R"({"dry_multiplier": 0.8})", "dry_sequence_breakers: this needs a vocabulary"},
      {kLlamaCpp, R"({"logit_bias": [["a", 1]]})", "logit_bias: this needs a vocabulary"},
      {kLlamaCpp, R"({"ignore_eos": true})", "ignore_eos"},
      {kLlamaCpp, R"({"samplers": ["infill"]})", "infill"},
      {kLlamaCpp, R"({"samplers": "tt"})", "temperature is named twice"},
      {kLlamaCpp, R"({"samplers": "ke", "repeat_penalty": 1.1})", "penalties comes after top_k"},
  };
  for (const auto& [dialect, json, words] : cases)
    EXPECT_THAT(ReadOptions(json, dialect).status(), IsRefused(words)) << json;
  EXPECT_THAT(DialectNamed("hf").status(), IsRefused("transformers"));
}

TEST(Dialects, Seeds) {
  EXPECT_EQ(Read(R"({"seed": -1})", kVllm).seed, std::nullopt);
  EXPECT_EQ(Read(R"({"seed": -1})", kLlamaCpp).seed, std::nullopt);
  EXPECT_EQ(Read(R"({"seed": 4294967295})", kLlamaCpp).seed, std::nullopt);
  EXPECT_EQ(Read(R"({"seed": -1})", kOpenAi).seed, std::nullopt);
  EXPECT_EQ(Read(R"({"seed": -2})", kOpenAi).seed, UINT64_MAX - 1);
  EXPECT_EQ(Read(R"({"seed": 0})", kVllm).seed, 0);
}

TEST(LlamaCpp, SamplersChooseAndOrderTheStages) {
  EXPECT_THAT(
      Kept(R"({"samplers": ["temp", "nucleus"], "temperature": 2, "top_p": 0.7, "top_k": 1})",
           kLlamaCpp),
      ElementsAre(0, 1, 2));
  EXPECT_THAT(Kept(R"({"samplers": "ke", "top_k": 2})", kLlamaCpp), ElementsAre(0, 1));
  EXPECT_EQ(Read(R"({"adaptive_target": 0.3})", kLlamaCpp).adaptive_target, std::nullopt);
  EXPECT_EQ(Read(R"({"mirostat": 2, "top_k": 1, "repeat_penalty": 2})", kLlamaCpp),
            (Options{.temperature = 0.8, .mirostat = 2}));
}

std::vector<Ids> BreakersOf(const Options& options) {
  std::vector<Ids> all;
  for (const auto& [firsts, tails] : options.dry_breaker_sets) {
    for (const Token first : firsts) {
      for (const Ids& tail : tails) {
        Ids& ids = all.emplace_back(tail);
        ids.insert(ids.begin(), first);
      }
    }
  }
  return all;
}

TEST(LlamaCpp, DryHasTheLaterReleasesWindowAndOneSetOfBreakers) {
  const Options o =
      Read(R"({"dry_multiplier": 1, "kbt": {"dry_sequence_breakers": [[1]]}})", kLlamaCpp, &kWords);
  EXPECT_EQ(o.dry_window, 64);
  EXPECT_TRUE(o.dry_breaker_sets.empty());
}

TEST(LlamaCpp, TextGoesThroughTheVocabulary) {
  const Options o =
      Read(R"({"dry_multiplier": 1, "logit_bias": {"b": 2, "6": false}, "ignore_eos": true})",
           kLlamaCpp, &kWords);
  EXPECT_THAT(BreakersOf(o), UnorderedElementsAre(Ids{3}, Ids{4}));
  EXPECT_THAT(o.logit_bias,
              UnorderedElementsAre(TokenBias{2, 2}, TokenBias{6, -kInf}, TokenBias{5, -kInf}));
  EXPECT_THAT(BreakersOf(Read(R"({"dry_multiplier": 1, "dry_sequence_breakers": ["ab", "ab"]})",
                              kLlamaCpp, &kWords)),
              UnorderedElementsAre(Ids{7}, Ids{0, 2}, Ids{1, 2}, Ids{6, 2}));

  const char* phrase = R"({"logit_bias": [["ba", -1]]})";
  EXPECT_THAT(ReadOptions(phrase, kLlamaCpp, &kWords).status(),
              IsRefused("\"ba\" is not one token"));
  Vocabulary with_tokenizer = kWords;
  with_tokenizer.tokenize = [](std::string_view) { return Ids{2, 0}; };
  EXPECT_THAT(Read(phrase, kLlamaCpp, &with_tokenizer).logit_bias,
              ElementsAre(TokenBias{2, -1}, TokenBias{0, -1}));
}

TEST(Vllm, FollowsItsClampsAndScopes) {
  const Options o = Read(
      R"({"temperature": 0.001, "top_k": -1, "logit_bias": {"1": -500}, "bad_words": ["a"], "min_tokens": 2, "stop_token_ids": [3]})",
      kVllm, &kWords);
  EXPECT_EQ(o.temperature, 0.01);
  EXPECT_EQ(o.top_k, 0);
  EXPECT_THAT(o.logit_bias, ElementsAre(TokenBias{1, -100}));
  EXPECT_THAT(o.banned_sequences, ElementsAre(Ids{0}, Ids{1}));
  EXPECT_FALSE(o.banned_sequences_see_prompt);
  EXPECT_THAT(o.eos_token_ids, ElementsAre(3, 5));
  EXPECT_EQ(o.min_new_tokens, 2);
}

TEST(Sglang, TopPSeesTheWholeRow) {
  constexpr std::string_view kBoth = R"({"top_k": 2, "top_p": 0.5})";
  EXPECT_THAT(Kept(kBoth, kSglang, {0.4, 0.3, 0.2, 0.1}), ElementsAre(0, 1));
  EXPECT_THAT(Kept(kBoth, kVllm, {0.4, 0.3, 0.2, 0.1}), ElementsAre(0));
}

TEST(Sglang, SubtractsThenScalesThenBiasesAndSeesNoPrompt) {
  Sampler sampler = Make(Read(R"({"repetition_penalty": 2, "presence_penalty": 1,
                                  "logit_bias": {"1": 8}, "sampling_seed": -1})",
                              kSglang),
                         {0});
  ASSERT_THAT(sampler.Push(1), IsOk());
  EXPECT_THAT(sampler.Explain(Row{5, 5}).value().logits, ElementsAre(5, (5 - 1) / 2 + 8));
  EXPECT_EQ(sampler.options().seed, UINT64_MAX);
}

}  // namespace
}  // namespace kbt::testing
