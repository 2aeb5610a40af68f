// Requests as real clients send them: what passes, what is added, and how they merge.

#include "absl/strings/str_cat.h"
#include "sampler/dialects.h"
#include "tests/support/testing.h"

namespace kbt::testing {
namespace {

using enum Dialect;
using ::testing::ElementsAre;
using ::testing::IsEmpty;

constexpr Dialect kForeign[] = {kOpenAi, kTransformers, kLlamaCpp, kVllm};

Options Read(std::string_view json, Dialect dialect, const Vocabulary* vocabulary = nullptr) {
  return ReadOptions(json, dialect, vocabulary).value();
}

std::vector<std::string> PassedOver(std::string_view json, Dialect dialect) {
  return ReadRequest(json, dialect).value().passed_over;
}

TEST(PassingOver, ListsWhatTheEngineIgnores) {
  EXPECT_THAT(PassedOver(R"({"temp": 0, "rep_pen": 2, "tfs": 0.5, "mirostat_mode": 2})", kLlamaCpp),
              ElementsAre("mirostat_mode", "rep_pen", "temp", "tfs"));
  const char* aliases = R"({"repeat_penalty": 1.25, "repetition_penalty": 1.25, "rep_pen": 1.25})";
  EXPECT_EQ(Read(aliases, kLlamaCpp).repetition_penalty, 1.25);
  EXPECT_THAT(PassedOver(aliases, kLlamaCpp), ElementsAre("rep_pen", "repetition_penalty"));
  EXPECT_THAT(PassedOver(R"({"samplers": "kz", "top_p": 0.5, "logit_bias": [[1]]})", kLlamaCpp),
              ElementsAre("logit_bias.a list", "samplers.z", "top_p"));
  EXPECT_THAT(PassedOver(R"({"best_of": 2, "typical_p": 0.5, "top_k": 3})", kVllm),
              ElementsAre("best_of", "typical_p"));
  EXPECT_THAT(PassedOver(R"({"top_k": 3})", kKbt), IsEmpty());
}

TEST(PassingOver, TransformersIgnoresWhatItsModeNeverReads) {
  for (const char* config :
       {R"({"frequency_penalty": 0.5, "presence_penalty": 1})", R"({"top_k": -1, "top_p": "x"})",
        R"({"temperature": 0, "min_p": 7})", R"({"min_new_tokens": 3, "num_beam_groups": 2})",
        R"({"eos_token_id": [-1, 50256], "suppress_tokens": [9], "begin_suppress_tokens": [7]})"}) {
    EXPECT_EQ(Make(Read(config, kTransformers)).Sample(Row{0, 1}).value(), 1) << config;
  }
  EXPECT_THAT(PassedOver(R"({"temperature": 0.7})", kTransformers), ElementsAre("temperature"));
  EXPECT_THAT(ReadOptions(R"({"do_sample": true, "penalty_alpha": 0.6})", kTransformers), IsOk());
  EXPECT_THAT(ReadOptions(R"({"penalty_alpha": 0.6})", kTransformers), IsRefused("penalty_alpha"));
}

TEST(PassingOver, TakesHalfAnEmojiAndAnyAmountOfOtherText) {
  for (const char* half : {R"(\ud83d)", R"(\uDE00\ud83d\ude00)", R"(\\ud83d\ud83d\n)"}) {
    const std::string request = absl::StrCat(R"({"messages": [{"content": "hi )", half, "\"}]}");
    EXPECT_THAT(PassedOver(request, kOpenAi), ElementsAre("messages")) << request;
  }
  EXPECT_THAT(PassedOver(R"({"\ud83d\ude00\\ud83d": 1})", kOpenAi),
              ElementsAre("\U0001F600\\ud83d"));
  std::string many = "{";
  for (int i = 0; i < 3000; ++i) absl::StrAppend(&many, "\"key", i, R"(": [{"top_k": 1}], )");
  const Reading reading = ReadRequest(many + R"("top_p": 0.5})", kOpenAi).value();
  EXPECT_EQ(reading.options, Options{.top_p = 0.5});
  EXPECT_EQ(reading.passed_over.size(), kMaxPassedOver);
}

TEST(Refusals, NameTheKeyAsWrittenAndAWayOut) {
  const std::tuple<Dialect, std::string_view, std::string_view> cases[] = {
      {kVllm, R"({"watermarking": true})",
       "watermarking: kbt cannot honour true here; leave it out"},
      {kVllm, R"({"trace_decode_token_ids": [1]})", "push those tokens"},
      {kVllm, R"({"min_tokens": -1})", "min_tokens"},
      {kLlamaCpp, R"({"thinking_budget_tokens": 0})", "needs reasoning_end"},
      {kLlamaCpp, R"({"dry_penalty_last_n": -2})", "dry_penalty_last_n"},
      {kLlamaCpp, R"({"samplers": "kd", "dry_multiplier": 1})", "list dry first"},
      {kTransformers, R"({"bad_words_ids": [[-1]]})", "bad_words_ids"},
      {kOpenAi, R"({"min_p": 0.1})", "\"kbt\" object"},
      {kOpenAi, R"({"kbt": {"topp": 1}})", "kbt: unknown option \"topp\"; did you mean top_p?"},
  };
  for (const auto& [dialect, json, words] : cases)
    EXPECT_THAT(ReadOptions(json, dialect), IsRefused(words)) << json;
  for (const Dialect dialect : kForeign) {
    EXPECT_THAT(ReadOptions(R"({"options": {"temperature": 0, "seed": 7}})", dialect),
                IsRefused("options: this engine would not see"));
    EXPECT_THAT(ReadOptions(R"({"options": {"num_ctx": 7}})", dialect), IsOk());
  }
}

TEST(Additions, ReachEveryDialect) {
  for (const Dialect dialect : kForeign) {
    const Options o = Read(R"({"vocab_size": 2, "sequence": 5, "kbt": {"top_h": 0.5}})", dialect);
    EXPECT_EQ(o.sequence, 5);
    EXPECT_EQ(o.top_h, 0.5);
    EXPECT_EQ(Make(o).Sample(Row{1, 0, 9}).value(), 0);
    EXPECT_THAT(PassedOver(R"({"sequence": "ACGT"})", dialect), ElementsAre("sequence"));
  }
}

TEST(Defaults, GiveTheKeysThatARequestLacks) {
  const char* model = R"({"temperature": 0.6, "top_k": 20, "eos_token_id": [4], "use_cache": true,
                          "kbt": {"min_p": 0.5, "top_h": 0.5}})";
  const Reading reading =
      ReadRequest(R"({"top_k": 5, "temperature": null, "min_p": 0.1, "min_tokens": 1})", kVllm,
                  nullptr, model)
          .value();
  EXPECT_EQ(reading.options, Read(R"({"top_k": 5, "temperature": 0.6, "min_p": 0.1, "min_tokens": 1,
                     "stop_token_ids": [4], "kbt": {"top_h": 0.5}})",
                                  kVllm));
  EXPECT_THAT(reading.passed_over, ElementsAre("defaults.use_cache"));
  EXPECT_THAT(ReadRequest("{}", kTransformers, nullptr, R"({"num_beams": 4})"),
              IsRefused("num_beams"));
  EXPECT_THAT(ReadRequest("{}", kVllm, nullptr, "{"), IsRefused("the defaults: not valid JSON"));
}

TEST(Merging, ChangesOnlyWhatTheRequestNames) {
  const Options before = {
      .temperature = 0.5, .top_k = 7, .seed = 1, .sequence = 2, .vocab_size = 9};
  Options after = before;
  after.top_p = 0.95;
  for (const Dialect dialect : {kKbt, kOpenAi, kTransformers, kLlamaCpp, kVllm}) {
    Sampler sampler = Make(before);
    EXPECT_THAT(UpdateOptions(sampler, R"({"top_p": 0.95})", dialect), IsOk());
    EXPECT_THAT(UpdateOptions(sampler, R"({"top_p": "x", "seed": 3})", dialect),
                IsRefused("top_p"));
    EXPECT_EQ(sampler.options(), after) << ToJson(sampler.options());
  }
  EXPECT_EQ(MergeRequest(before, R"({"top_k": null})")->options.top_k, 0);
  EXPECT_EQ(MergeRequest(before, R"({"samplers": "t"})", kLlamaCpp)->options.top_k, 0);
}

TEST(Merging, KeepsOneKeyWhenAnotherSetsTheSameOption) {
  const Vocabulary vocabulary = {.end_of_generation = {5}};
  const std::tuple<Dialect, std::string, std::string> cases[] = {
      {kLlamaCpp, R"("ignore_eos": true)", R"("logit_bias": [[1, 2]])"},
      {kLlamaCpp, R"("logit_bias": [[1, 2]])", R"("ignore_eos": true)"},
      {kVllm, R"("min_tokens": 5)", R"("stop_token_ids": [2])"},
  };
  for (const auto& [dialect, first, second] : cases) {
    const Options before = Read(absl::StrCat("{", first, "}"), dialect, &vocabulary);
    EXPECT_EQ(MergeRequest(before, absl::StrCat("{", second, "}"), dialect, &vocabulary)->options,
              Read(absl::StrCat("{", first, ",", second, "}"), dialect, &vocabulary));
  }
}

TEST(LlamaCpp, SkipsNamesAndIdsThatItDoesNotKnow) {
  const Options o = Read(R"({"top_k": 0, "top_p": 1, "min_p": 0.2, "temperature": 0.5,
      "samplers": ["penalties", "top_k", "typ_p", "tfs_z", "typical_p", "top_p", "MinP", "temperature"],
      "logit_bias": [[3, 9], [-1, 9], [99999999999, false]]})",
                         kLlamaCpp);
  EXPECT_THAT(Make(o).Probabilities(Row{2, 1, 0})->probabilities, AreNear({0.8808, 0.1192}, 1e-4));
}

TEST(LlamaCpp, ManyLongBreakersTakeOneTokenizationEachAndLittleRoom) {
  Vocabulary vocabulary;
  for (int i = 0; i < 5000; ++i) vocabulary.texts.push_back(absl::StrCat(i, "s"));
  int calls = 0;
  vocabulary.tokenize = [&](std::string_view text) {
    ++calls;
    return Ids(20, text.back());
  };
  std::string request = R"({"dry_multiplier": 1, "dry_sequence_breakers": ["sx")";
  for (char c = 'A'; c <= 'Z'; ++c) absl::StrAppend(&request, ", \"s", std::string(39, c), "\"");
  const Options o = Read(request + "]}", kLlamaCpp, &vocabulary);
  EXPECT_EQ(calls, 27);
  EXPECT_LT(ToJson(o).size(), 30'000);

  // Token 4321 and twenty of 'B' are a breaker, so only the three tokens after it are a repeat.
  Ids half = {4321};
  half.insert(half.end(), 20, 'B');
  half.insert(half.end(), {1, 2, 3, 4});
  Ids prompt = half;
  prompt.insert(prompt.end(), half.begin(), half.end() - 1);
  EXPECT_EQ(Make(o, prompt).Explain(Row(5000, 0))->logits[4], -1.75);
}

}  // namespace
}  // namespace kbt::testing
