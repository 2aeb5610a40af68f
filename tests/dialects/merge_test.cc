// Who owns a setting: the host, a model's defaults or a client's request.

#include <algorithm>
#include <cmath>
#include <set>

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
constexpr Dialect kAll[] = {kKbt,  kOpenAi,         kTransformers, kLlamaCpp,
                            kVllm, kLlamaCppPython, kSglang};

Options Merged(std::string_view request, Dialect dialect, std::string_view defaults) {
  return ReadRequest(request, dialect, &kWords, defaults).value().options;
}

Ids Kept(Options options) {
  options.temperature = 1;
  return Make(options).Probabilities(Row(8, 0)).value().ids;
}

std::vector<float> Edited(const Sampler& sampler) {
  return sampler.Explain(Row(4, 0)).value().logits;
}

TEST(Limits, MayBeNarrowedAndNeverWidened) {
  for (const Dialect dialect : kAll) {
    const char* host = R"({"vocab_size": 4, "mask_floor": -9, "allowed_token_ids": [1, 2, 3]})";
    for (const char* request : {R"({"vocab_size": 0, "mask_floor": -99})", R"({"vocab_size": 9})",
                                R"({"kbt": {"allowed_token_ids": null, "mask_floor": null}})"}) {
      const Options o = Merged(request, dialect, host);
      EXPECT_TRUE(o.vocab_size == 4 && o.mask_floor == -9);
      EXPECT_THAT(Kept(o), ElementsAre(1, 2, 3));
    }
    const Options o =
        Merged(R"({"vocab_size": 3, "mask_floor": -5, "kbt": {"allowed_token_ids": [0, 2]}})",
               dialect, host);
    EXPECT_TRUE(o.vocab_size == 3 && o.mask_floor == -5);
    EXPECT_THAT(Kept(o), ElementsAre(2));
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
    const std::string host = StrCat("{\"", owner, R"(": {"logit_bias": {"0": -1, "1": false}}})");
    Sampler sampler = Make(Merged(
        R"({"logit_bias": [[0, -2], [1, 9], [2, false]], "ignore_eos": true})", kLlamaCpp, host));
    const auto edited = [&] { return sampler.Explain(Row(6, 0))->logits; };
    EXPECT_THAT(edited(), ElementsAre(-3, -kInf, -kInf, 0, 0, -kInf));
    ASSERT_THAT(UpdateOptions(sampler, R"({"ignore_eos": false})", kLlamaCpp, &kWords), IsOk());
    ASSERT_THAT(UpdateOptions(sampler, ToJson(sampler.options())), IsOk());
    EXPECT_THAT(edited(), ElementsAre(-3, -kInf, -kInf, 0, 0, 0));
    ASSERT_THAT(UpdateOptions(sampler, R"({"logit_bias": {"3": 1}})", kOpenAi), IsOk());
    EXPECT_THAT(edited(), ElementsAre(-1, -kInf, 0, 1, 0, 0));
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

TEST(ForcedTokens, MayNotCompleteABanOrEndATurnThatIsHeldOpen) {
  const char* bans =
      R"({"kbt": {"banned_sequences": [[4, 2]], "reasoning_start": [6], "reasoning_end": [2]}})";
  EXPECT_THAT(
      ReadRequest(R"({"reasoning_budget": 0, "reasoning_message": [3]})", kKbt, nullptr, bans),
      IsOk());
  for (const char* request : {R"({"reasoning_budget": 0, "reasoning_message": [4]})",
                              R"({"reasoning_budget": 0, "reasoning_start": [4]})"}) {
    EXPECT_THAT(ReadRequest(request, kKbt, nullptr, bans), IsRefused("would force token 2"));
  }
  EXPECT_THAT(
      ReadRequest(R"({"reasoning_budget": 0, "reasoning_start": [6], "reasoning_end": [5]})", kKbt,
                  nullptr, R"({"kbt_overrides": {"min_new_tokens": 9, "eos_token_ids": [5]}})"),
      IsRefused("would force token 5"));
}

TEST(Biases, ARequestCannotLiftWhatTheHostLowers) {
  const char* host =
      R"({"kbt": {"logit_bias": {"0": -100, "1": -5, "2": 3}, "sequence_bias": [[[2, 3], -1]]}})";
  for (const char* request :
       {R"({"logit_bias": {"0": 100, "1": 100, "2": 2, "3": 4}})",
        R"({"kbt": {"sequence_bias": [[[0], 100], [[1], 100], [[2], 2], [[3], 4]]}})"}) {
    const Options o = Merged(request, kOpenAi, host);
    EXPECT_THAT(Edited(Make(o)), ElementsAre(-kInf, -5, 5, 4));
    EXPECT_THAT(Edited(Make(o, {2})), ElementsAre(-kInf, -5, 5, -1));
  }
}

TEST(Biases, AreSummedBeforeTheLogitIsRounded) {
  const Options o =
      Merged(R"({"logit_bias": {"0": -64}})", kOpenAi, R"({"kbt": {"logit_bias": {"0": 64}}})");
  EXPECT_EQ(Make(o).Explain(Row{0.1f}).value().logits[0], 0.1f);
}

TEST(StoredOptions, OfVersion3HadTheHostsBiasesInTheRequests) {
  const std::string host = R"({"kbt": {"logit_bias": [[1, 3], [2, "-inf"]]}})";
  const std::string stored =
      R"({"logit_bias": [[1, 5], [2, "-inf"]], "host_options": )" + host + "}";
  const auto as_stored = ElementsAre(0, 5, -kInf, 0);
  Sampler sampler = Make(ReadOptions(stored).value());
  EXPECT_THAT(Edited(sampler), as_stored);
  for (const std::string& json : {stored, ToJson(sampler.options())}) {
    EXPECT_THAT(Edited(Make(Merged(json, kKbt, host))), as_stored);
    EXPECT_THAT(Edited(Make(Merged(json, kKbt, R"({"top_k": 4})"))), as_stored);
    EXPECT_THAT(Edited(Make(Merged("{}", kKbt, json))), as_stored);
  }
  ASSERT_THAT(UpdateOptions(sampler, R"({"logit_bias": null})"), IsOk());
  EXPECT_THAT(Edited(sampler), ElementsAre(0, 3, -kInf, 0));
}

TEST(Policy, IsSharedByItsRequestsAndCopiedIntoNone) {
  const char* host = R"({"kbt": {"banned_sequences": [[1], [2, 3]]}})";
  const Options first = Merged(R"({"top_p": 0.5})", kOpenAi, host);
  const Options second = MergeRequest(Merged("{}", kVllm, host), R"({"top_k": 9})")->options;
  EXPECT_EQ(first.host_options.policy, second.host_options.policy);
  EXPECT_TRUE(first.banned_sequences.empty() && second.banned_sequences.empty());
  EXPECT_THAT(Kept(second), ElementsAre(0, 2, 3, 4, 5, 6, 7));
  EXPECT_THAT(Make(second).Sample(Row(3, 0)), IsRefused("banned_sequences has token 3"));
}

TEST(Rivals, TheLaterOfTwoWins) {
  EXPECT_EQ(Merged(R"({"kbt": {"target_entropy": 9}})", kOpenAi,
                   R"({"kbt_overrides": {"temperature": 1}})")
                .target_entropy,
            std::nullopt);
  for (const auto& [dialect, temperature] : {std::pair(kKbt, 1.0), {kOpenAi, 0.9}, {kVllm, 1.0}}) {
    const Options o = MergeRequest({.target_entropy = 2},
                                   StrCat(R"({"temperature": )", temperature, "}"), dialect)
                          .value()
                          .options;
    EXPECT_EQ(o, Options{.temperature = temperature});
  }
  Options o = Merged(R"({"mirostat": 2})", kLlamaCpp, R"({"kbt": {"adaptive_target": 0.3}})");
  EXPECT_TRUE(o.mirostat == 2 && !o.adaptive_target);
  o = Merged(R"({"samplers": "a", "adaptive_target": 0.3})", kLlamaCpp,
             R"({"kbt": {"mirostat": 2}})");
  EXPECT_TRUE(o.mirostat == 0 && o.adaptive_target == 0.3);
}

TEST(Overrides, LeaveBranchesApart) {
  const Sampler parent =
      Make(Merged(R"({"seed": 1})", kKbt, R"({"kbt_overrides": {"sequence": 7}})"));
  std::set<Ids> texts;
  for (uint64_t i = 0; i < 4; ++i) {
    Sampler branch = parent.Branch(i);
    ASSERT_THAT(UpdateOptions(branch, R"({"top_k": 900, "sequence": 0})"), IsOk());
    texts.insert(Draw(branch, Row(1000, 0), 4));
  }
  EXPECT_EQ(texts.size(), 4);
}

TEST(Overrides, BringWhatTheyDependOn) {
  const auto overriding = [](std::string_view options) {
    return StrCat(R"({"kbt_overrides": )", options, "}");
  };
  Options o = Merged(R"({"repeat_last_n": 0, "min_keep": 50})", kLlamaCpp,
                     overriding(R"({"presence_penalty": 1, "min_p": 0.2})"));
  EXPECT_TRUE(o.presence_window == 64 && o.min_keep == 1 && o.repetition_window == 0);

  const Vocabulary words = {{"a", "\n", "b"}};
  const std::string dry = overriding(R"({"dry_multiplier": 1})");
  o = ReadRequest(R"({"dry_penalty_last_n": 0})", kLlamaCpp, &words, dry).value().options;
  EXPECT_TRUE(o.dry_window == 64 && o.dry_breaker_sets.at(0).firsts == Ids{1});
  o = ReadRequest(R"({"dry_sequence_breakers": ["b"]})", kLlamaCpp, &words, dry).value().options;
  EXPECT_EQ(o.dry_breaker_sets.at(0).firsts, Ids{2});

  o = Merged(R"({"reasoning_budget_start_tag": "a", "reasoning_budget_end_tag": "b"})", kLlamaCpp,
             overriding(R"({"reasoning_budget": 3})"));
  EXPECT_TRUE(o.reasoning_start == Ids{0} && o.reasoning_end == Ids{1});
  o = Merged(
      R"({"kbt": {"reasoning_opening": [3]}})", kLlamaCpp,
      overriding(R"({"reasoning_budget": 0, "reasoning_start": [1], "reasoning_end": [2]})"));
  EXPECT_FALSE(o.reasoning_opening);
  o = Merged(R"({"stop_token_ids": [1]})", kVllm, overriding(R"({"min_new_tokens": 3})"));
  EXPECT_THAT(o.eos_token_ids, UnorderedElementsAre(1, 5));
}

TEST(Vllm, HoldsBackTheServersStopTokensAndTheRequests) {
  const auto reading = ReadRequest(R"({"min_tokens": 3, "stop_token_ids": [1]})", kVllm, nullptr,
                                   R"({"stop_token_ids": [2]})");
  EXPECT_THAT(Edited(Make(reading.value().options)), ElementsAre(0, -kInf, -kInf, 0));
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
         R"("host_policy": null)",
         R"("host_policy": {"kbt": {"logit_bias": [[1, 99]], "allowed_token_ids": [0, 7]}})",
         R"("host_options": {"kbt": {"logit_bias": [[1, -99]]}})",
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
