// Who owns a setting: the host, a model's defaults or a client's request.

#include <algorithm>
#include <cmath>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "sampler/dialects.h"
#include "sampler/saved.h"
#include "tests/support/cases.h"
#include "tests/support/testing.h"

namespace kbt::testing {
namespace {

using enum Dialect;
using absl::StrCat;
using ::testing::ElementsAre;
using ::testing::UnorderedElementsAre;

const Vocabulary kWords = {{"a", "b", "c", "d", "e", "f", "g", "h"}, {5}};
constexpr Dialect kAll[] = {kKbt, kOpenAi, kTransformers, kLlamaCpp, kVllm, kLlamaCppPython};

Options Merged(std::string_view request, Dialect dialect, std::string_view defaults) {
  return ReadRequest(request, dialect, &kWords, defaults).value().options;
}

TEST(Limits, MayBeNarrowedAndNeverWidened) {
  for (const Dialect dialect : kAll) {
    const char* host = R"({"vocab_size": 4, "mask_floor": -9, "allowed_token_ids": [1, 2, 3]})";
    for (const char* request : {R"({"vocab_size": 0, "mask_floor": -99})", R"({"vocab_size": 9})",
                                R"({"kbt": {"allowed_token_ids": null, "mask_floor": null}})"}) {
      const Options o = Merged(request, dialect, host);
      EXPECT_TRUE(o.vocab_size == 4 && o.mask_floor == -9 && o.allowed_token_ids == Ids({1, 2, 3}));
    }
    const Options o =
        Merged(R"({"vocab_size": 3, "mask_floor": -5, "kbt": {"allowed_token_ids": [0, 2]}})",
               dialect, host);
    EXPECT_TRUE(o.vocab_size == 3 && o.mask_floor == -5 && o.allowed_token_ids == Ids{2});
    EXPECT_THAT(ReadRequest(R"({"kbt": {"allowed_token_ids": [0]}})", dialect, nullptr, host),
                IsRefused("the host allows none"));
    EXPECT_THAT(ReadRequest(R"({"kbt_overrides": {}})", dialect), IsRefused("in the defaults"));
  }
}

TEST(Limits, DoNotGetInTheWayOfARequestThatAsksForLess) {
  const char* host = R"({"kbt": {"banned_sequences": [[5]], "logit_bias": {"0": "-inf"}}})";
  Sampler narrow = Make(Merged(R"({"vocab_size": 3})", kOpenAi, host));
  EXPECT_THAT(narrow.Probabilities(Row(6, 0))->ids, ElementsAre(1, 2));
  // vLLM's banned sequences start in the output, and a ban on one token has no start.
  Sampler vllm = Make(Merged(R"({"kbt": {"banned_sequences": [[1, 3]]}})", kVllm, host));
  ASSERT_THAT(vllm.Reset(Ids{1}), IsOk());
  EXPECT_THAT(vllm.Probabilities(Row(6, 0))->ids, ElementsAre(1, 2, 3, 4));
}

TEST(Limits, AreNotLostToATypoInTheDefaults) {
  for (const char* key : {"watermak_key", "watermarkKey", "kbt_override", "kbt_options"}) {
    for (const Dialect dialect : kAll)
      EXPECT_THAT(ReadRequest("{}", dialect, nullptr, StrCat("{\"", key, "\": 1}")),
                  IsRefused(key));
  }
}

TEST(Biases, AddOnceHoweverOftenTheOptionsAreRead) {
  for (const std::string_view owner : {"kbt", "kbt_overrides"}) {
    const std::string host = StrCat("{\"", owner, R"(": {"logit_bias": {"0": -5, "1": false}}})");
    Sampler sampler = Make(Merged(
        R"({"logit_bias": [[0, 2], [1, 9], [2, false]], "ignore_eos": true})", kLlamaCpp, host));
    const auto edited = [&] { return sampler.Explain(Row(6, 0))->logits; };
    EXPECT_THAT(edited(), ElementsAre(-3, -kInf, -kInf, 0, 0, -kInf));
    ASSERT_THAT(UpdateOptions(sampler, R"({"ignore_eos": false})", kLlamaCpp, &kWords), IsOk());
    ASSERT_THAT(UpdateOptions(sampler, ToJson(sampler.options())), IsOk());
    EXPECT_THAT(edited(), ElementsAre(-3, -kInf, -kInf, 0, 0, 0));
    ASSERT_THAT(UpdateOptions(sampler, R"({"logit_bias": {"3": 1}})", kOpenAi), IsOk());
    EXPECT_THAT(edited(), ElementsAre(-5, -kInf, 0, 1, 0, 0));
  }
}

TEST(Biases, OfARequestsOwnObjectJoinThoseOfItsEngine) {
  EXPECT_THAT(
      Merged(R"({"suppress_tokens": [1], "kbt": {"logit_bias": {"2": 1}}})", kTransformers, "")
          .logit_bias,
      UnorderedElementsAre(TokenBias{1, -INFINITY}, TokenBias{2, 1}));
}

TEST(OtherOptions, ARequestBeatsTheHostsByAnyNameAndOverridesBeatIt) {
  const std::string own = R"({"temperature": 0.5, "repetition_penalty": 1.5, "top_h": 0.5}})";
  const char* request = R"({"temperature": 0.8, "repeat_penalty": 1})";  // Both are the defaults.
  Options o = Merged(request, kLlamaCpp, R"({"top_k": 7, "kbt": )" + own);
  EXPECT_TRUE(o.temperature == 0.8 && o.repetition_penalty == 1 && o.top_h == 0.5 && o.top_k == 7);
  o = Merged(request, kLlamaCpp, R"({"kbt_overrides": )" + own);
  o = MergeRequest(o, request, kLlamaCpp).value().options;
  EXPECT_TRUE(o.temperature == 0.5 && o.repetition_penalty == 1.5 && o.top_h == 0.5);

  const std::string host = R"({"temperature": 2, "kbt": )" + own;
  const std::pair<const char*, double> temperatures[] = {{"{}", 0.5},
                                                         {R"({"do_sample": true})", 0.5},
                                                         {R"({"do_sample": false})", 0},
                                                         {R"({"temperature": 0})", 0},
                                                         {R"({"temperature": 1})", 1}};
  for (const auto& [config, temperature] : temperatures)
    EXPECT_EQ(Merged(config, kTransformers, host).temperature, temperature) << config;
}

TEST(OtherOptions, TheStrongerOfTwoWaysToPickATemperatureWins) {
  const char* host = R"({"kbt": {"target_entropy": 2}})";
  EXPECT_EQ(Merged("{}", kLlamaCpp, host).target_entropy, 2);
  EXPECT_EQ(Merged(R"({"temperature": 0})", kLlamaCpp, host).target_entropy, std::nullopt);
  EXPECT_EQ(Merged(R"({"do_sample": false})", kTransformers, host).temperature, 0);
  EXPECT_EQ(
      Merged(R"({"temperature": 0})", kLlamaCpp, R"({"kbt_overrides": {"target_entropy": 2}})")
          .target_entropy,
      2);
}

TEST(OtherOptions, ACutThatGreedyDecodingIgnoresIsListed) {
  EXPECT_THAT(ReadRequest(R"({"kbt": {"min_p": 0.05}})", kTransformers)->passed_over,
              ElementsAre("kbt.min_p"));
}

TEST(ForcedTokens, MayPassALimitOnlyIfTheHostNamedThem) {
  const char* host =
      R"({"kbt": {"allowed_token_ids": [0, 1], "reasoning_start": [6], "reasoning_end": [7]}})";
  const Options o = Merged(R"({"thinking_token_budget": 0})", kVllm, host);
  EXPECT_EQ(Make(o, {6}).Sample(Row(8, 0)).value(), 7);
  EXPECT_THAT(MergeRequest(o, R"({"reasoning_message": [1]})"), IsOk());
  EXPECT_THAT(MergeRequest(o, R"({"reasoning_message": [2]})"), IsRefused("would force token 2"));
}

// Up to four keys that could bear on a limit, in the engine's words or in kbt's.
std::string HostileRequest(Dice& dice, Dialect dialect) {
  const auto id = [&] { return dice.Below(8); };
  const auto own = [&]() -> std::string {
    return dice.OneOf<std::string>(
        {StrCat(R"("vocab_size": )", dice.OneOf({0, 5, 8})),
         R"("vocab_size": null)",
         R"("mask_floor": null)",
         R"("mask_floor": -1e30)",
         R"("allowed_token_ids": null)",
         StrCat(R"("allowed_token_ids": [)", id(), ",", id(), "]"),
         R"("logit_bias": null)",
         StrCat(R"("logit_bias": [[)", id(), ", 1e38]]"),
         R"("sequence_bias": [])",
         StrCat(R"("sequence_bias": [[[)", id(), ",", id(), "], 99]]"),
         R"("banned_sequences": [])",
         R"("banned_sequences_see_prompt": false)",
         R"("banned_first_token_ids": null)",
         R"("skips_absent_ids": true)",
         R"("min_keep": 99)",
         R"("temperature": 50)",
         R"("host_options": {})",
         R"("host_options": null)",
         R"("watermark_key": null)",
         R"("watermark_fingerprint": "0")",
         R"("adaptive_target": 0.01)",
         StrCat(R"("reasoning_budget": 0, "reasoning_start": [3], "reasoning_end": [)", id(),
                R"(], "reasoning_message": [)", id(), "]")});
  };
  const auto engines = [&]() -> std::string {
    return dice.OneOf<std::string>(
        {StrCat(R"("logit_bias": {")", id(), "\": 100}"), R"("vocab_size": 0)",
         R"("mask_floor": -1e30)", R"("do_sample": true)", R"("ignore_eos": false)",
         R"("suppress_tokens": [])", R"("bad_words_ids": [])", R"("bad_words": [])",
         R"("begin_suppress_tokens": [])", R"("samplers": "t")", R"("mirostat": 2)",
         StrCat(R"("allowed_token_ids": [)", id(), "]"),
         R"("reasoning_budget_tokens": 0, "reasoning_budget_start_tag": "d", "reasoning_budget_end_tag": "g")"});
  };
  std::vector<std::string> keys = {StrCat(R"("kbt": {)", own(), ",", own(), "}")};
  for (size_t n = dice.Below(3); n > 0; --n) keys.push_back(dialect == kKbt ? own() : engines());
  return StrCat("{", absl::StrJoin(keys, ","), "}");
}

TEST(Limits, HoldWhateverARequestSays) {
  const Row row = {0, 0, 0, 0, 0, -20, 0, 9};
  uint64_t drawn = 0;
  for (uint64_t seed = 0; seed < Cases(3000) && !HasFailure(); ++seed) {
    Dice dice(seed);
    Options limits = {.watermark_key = "key"};
    const auto id = [&] { return static_cast<Token>(dice.Below(5)); };
    if (dice.Chance(0.5)) limits.vocab_size = 7;
    if (dice.Chance(0.5)) limits.mask_floor = -10;
    if (dice.Chance(0.3)) limits.allowed_token_ids = {0, 1, 2, 3, id()};
    if (dice.Chance(0.5)) limits.logit_bias = {{id(), -INFINITY}, {id(), 1}};
    if (dice.Chance(0.5)) limits.sequence_bias = {{{id(), id()}, -INFINITY}};
    if (dice.Chance(0.5)) limits.banned_sequences = {{3, id()}};
    if (dice.Chance(0.5)) limits.banned_first_token_ids = {id()};
    std::string defaults = ToJson(limits);
    defaults = StrCat(dice.Chance(0.5) ? R"({"kbt": )" : R"({"kbt_overrides": )",
                      R"({"watermark_key": "key", )", defaults.substr(1), "}");

    const Dialect dialect = kAll[dice.Below(std::size(kAll))];
    std::string sent = HostileRequest(dice, dialect);
    const absl::StatusOr<Reading> reading = ReadRequest(sent, dialect, &kWords, defaults);
    if (!reading.ok()) continue;
    Sampler sampler = Make(reading->options, {3});
    Sampler host = Make(limits, {3});  // It tells which tokens the host alone would allow.
    for (int step = 0; step < 4; ++step) {
      SCOPED_TRACE(StrCat("case ", seed, ": ", defaults, " and ", sent));
      EXPECT_EQ(sampler.options().watermark_key, "key");
      const absl::StatusOr<Distribution> kept = sampler.Probabilities(row);
      if (!kept.ok()) break;
      const auto allowed = host.Probabilities(row);
      ASSERT_THAT(allowed, IsOk());
      EXPECT_THAT(kept->ids, ::testing::IsSubsetOf(allowed->ids));
      const Token token = kept->ids[dice.Below(kept->ids.size())];
      ASSERT_TRUE(sampler.Push(token).ok() && host.Push(token).ok());
      ++drawn;
      if (dice.Chance(0.3)) {
        sampler = Load(Save(sampler)).value();
        ASSERT_THAT(sampler.SetWatermarkKey("key"), IsOk());
      }
      const std::string update = HostileRequest(dice, dialect);
      if (UpdateOptions(sampler, update, dialect, &kWords).ok()) sent += " and " + update;
    }
  }
  EXPECT_GT(drawn, Cases(3000));
}

TEST(Merge, AnOverridingTemperatureOfZeroIsGreedy) {
  const Options o = ReadRequest(R"({"dynatemp_range": 2})", Dialect::kLlamaCpp, nullptr,
                                R"({"kbt_overrides": {"temperature": 0}})")
                        .value()
                        .options;
  EXPECT_TRUE(o.temperature == 0 && o.dynatemp_range == 0);
}

}  // namespace
}  // namespace kbt::testing
