// The watermark: its pinned stream, its statistics, and who may see or change its key.

#include "sampler/provenance/watermark.h"

#include <fstream>
#include <numeric>
#include <set>

#include "nlohmann/json.hpp"
#include "sampler/dialects.h"
#include "sampler/internal/rules/watermark.h"
#include "sampler/saved.h"
#include "tests/reference/reference.h"
#include "tests/support/testing.h"

namespace kbt::testing {
namespace {

using ::testing::HasSubstr;
using ::testing::Not;

TEST(Watermark, SipHashGivesThePapersExample) {
  std::string bytes(15, 0);
  std::iota(bytes.begin(), bytes.end(), 0);
  EXPECT_EQ(internal::SipHash({0x0706050403020100, 0x0F0E0D0C0B0A0908}, bytes), 0xA129CA6149BE45E5);
}

// The tokens of each vector, and the text that they make with its prompt.
template <class Check>
void ForEachVector(const char* path, Check check) {
  std::ifstream file(path);
  int checked = 0;
  for (std::string line; std::getline(file, line);) {
    const nlohmann::json v = nlohmann::json::parse(line);
    if (!v.contains("key")) continue;
    Ids text = v["prompt"];
    text.insert(text.end(), v["tokens"].begin(), v["tokens"].end());
    const Detection found = DetectWatermark(text, v["key"].get<std::string>()).value();
    EXPECT_EQ(found.contexts, v["contexts"]);
    check(v, found.p_value);
    ++checked;
  }
  EXPECT_EQ(checked, 3);
}

TEST(Watermark, KeepsItsPublishedVectors) {
  ForEachVector("tests/data/watermark_2.jsonl", [](const nlohmann::json& v, double p_value) {
    const Options options = {.seed = v["seed"], .watermark_key = v["key"]};
    const Row row = v["logits"];
    Sampler sampler = Make(options, v["prompt"]);
    internal::Reference reference(options, v["prompt"]);
    for (const Token token : v["tokens"]) {
      ASSERT_EQ(sampler.Sample(row).value(), token);
      ASSERT_EQ(reference.Sample(row).value().token, token);
    }
    EXPECT_NEAR(p_value / v["p_value"].get<double>(), 1, 1e-9);
  });
}

TEST(Watermark, Version1StaysDetectableAndItsSamplersGoOnWithVersion2) {
  ForEachVector("tests/data/watermark.jsonl", [](const nlohmann::json& v, double p_value) {
    // Version 1 has a quarter of the false alarms.
    EXPECT_LE(p_value, 4.0001 * v["p_value"].get<double>());

    Sampler fresh = Make({.seed = v["seed"], .watermark_key = v["key"]}, v["prompt"]);
    const Row row = v["logits"];
    for (const nlohmann::json& stored :
         {nlohmann::json{{"version", 2}}, nlohmann::json{{"version", 3}, {"follows_0_2", true}}}) {
      nlohmann::json saved = nlohmann::json::parse(Save(fresh));
      saved.update(stored);
      Sampler sampler = Load(saved.dump()).value();
      ASSERT_THAT(sampler.SetWatermarkKey(v["key"]), IsOk());
      EXPECT_EQ(Draw(sampler, row, 40), Draw(fresh, row, 40));
    }
  });
}

// Three tokens have few contexts, so most steps repeat one. Each count is within 4.5 deviations.
TEST(Watermark, TheDistributionIsExactOverKeys) {
  const std::vector<double> p = {0.6, 0.3, 0.1};
  const Row row = LogOf({0.6, 0.3, 0.1});
  constexpr int kKeys = 4000;
  double pairs[2][9] = {};
  for (int key = 0; key < kKeys; ++key) {
    Sampler sampler = Make({.seed = key, .watermark_key = std::to_string(key)}, {0, 0, 0, 0});
    const Ids text = Draw(sampler, row, 20);
    ++pairs[0][3 * text[4] + text[5]];
    ++pairs[1][3 * text[18] + text[19]];
  }
  for (int i = 0; i < 9; ++i) {
    const double mean = kKeys * p[i / 3] * p[i % 3];
    for (const auto& counts : pairs) EXPECT_NEAR(counts[i], mean, 4.5 * std::sqrt(mean)) << i;
  }
}

const Ids kOpening = {40, 11686, 257, 4656, 290, 1392, 257};  // "I rolled a die and got a"

void PushAll(Sampler& sampler, const Ids& tokens) {
  for (const Token token : tokens) ASSERT_THAT(sampler.Push(token), IsOk());
}

TEST(Watermark, ADieIsFairUnderOneKey) {
  constexpr uint64_t kRolls = 3000;
  for (const char* key : {"a", "b", "c"}) {
    Sampler parent = Make({.seed = 1, .watermark_key = key}, {7, 8, 9, 10});
    PushAll(parent, kOpening);
    double faces[3][6] = {};
    for (uint64_t i = 0; i < kRolls; ++i) {
      Sampler seeded = Make({.seed = i, .watermark_key = key}, {7, 8, 9, 10});
      ++faces[0][seeded.Peek(Row(6)).value()];
      PushAll(seeded, kOpening);
      ++faces[1][seeded.Peek(Row(6)).value()];
      Sampler voter = parent.Branch(i);
      PushAll(voter, {11, 12, 13, 14, 15});
      ++faces[2][voter.Peek(Row(6)).value()];
    }
    for (const auto& counts : faces) {
      for (const double count : counts) EXPECT_NEAR(count / kRolls, 0.17, 0.09);
    }
  }
}

TEST(Watermark, BranchesPartAndKeepTheMark) {
  for (const size_t opening : {7, 40}) {
    Sampler parent = Make({.seed = 1, .watermark_key = "k"});
    Draw(parent, Row(6), opening);
    std::set<Ids> texts;
    for (uint64_t i = 0; i < 64; ++i) {
      Sampler branch = parent.Branch(i);
      texts.insert(Draw(branch, Row(6), 24));
    }
    EXPECT_EQ(texts.size(), 64);
  }
  Sampler sampler = Make({.seed = 1, .watermark_key = "k"});
  Draw(sampler, Row(1000), 20);
  sampler = sampler.Branch(1);
  EXPECT_LT(DetectWatermark(Draw(sampler, Row(1000), 40), "k").value().p_value, 1e-9);
}

TEST(Watermark, BranchesVoteIndependently) {
  int unanimous = 0;
  for (uint64_t seed = 0; seed < 500; ++seed) {
    Sampler parent = Make({.seed = seed, .watermark_key = "k"});
    Draw(parent, Row(50), 40);
    std::set<Token> votes;
    for (uint64_t i = 0; i < 8; ++i) {
      Sampler branch = parent.Branch(i);
      PushAll(branch, Ids{60, 61, 62, static_cast<Token>(63 + seed)});
      votes.insert(branch.Sample(Row(2)).value());
    }
    unanimous += votes.size() == 1;
  }
  EXPECT_LT(unanimous, 16);  // 4 are expected.
}

TEST(Watermark, ABranchSurvivesASaveAndARewindPastIt) {
  Sampler parent = Make({.seed = 1, .watermark_key = "k"});
  Draw(parent, Row(50), 40);
  for (const size_t back : {0, 10, 40}) {
    Sampler early = parent;
    Sampler late = parent.Branch(1);
    for (Sampler* each : {&early, &late}) ASSERT_THAT(each->Rewind(back), IsOk());
    early = early.Branch(1);
    Sampler loaded = Load(Save(late)).value();
    ASSERT_THAT(loaded.SetWatermarkKey("k"), IsOk());
    const Ids text = Draw(early, Row(50), 20);
    EXPECT_EQ(Draw(late, Row(50), 20), text);
    EXPECT_EQ(Draw(loaded, Row(50), 20), text);
  }
}

TEST(Watermark, ANewTurnAfterAnUnseededRewindIsMarked) {
  Sampler sampler = Make({.watermark_key = "k"});
  Draw(sampler, Row(1000), 200);
  ASSERT_THAT(sampler.Rewind(200), IsOk());
  ASSERT_THAT(sampler.AppendPrompt(Ids{4, 5, 6}), IsOk());
  EXPECT_LT(DetectWatermark(Draw(sampler, Row(1000), 190), "k")->p_value, 1e-12);
}

// It has no seed, so each bound is one that chance passes less than once in 1e9 runs.
TEST(Watermark, AnUnseededRetryIsNewAndTheRestKeepsItsMark) {
  const Row row(100'000);
  Sampler sampler = Make({.watermark_key = "k"});
  Draw(sampler, row, 10);
  std::set<Token> retried;
  for (int i = 0; i < 200; ++i) {
    retried.insert(sampler.Sample(row).value());
    ASSERT_THAT(sampler.Rewind(1), IsOk());
  }
  EXPECT_GT(retried.size(), 180);
  for (int i = 0; i < 30; ++i) {
    Draw(sampler, row, 4);
    ASSERT_THAT(sampler.Rewind(1), IsOk());
  }
  const Detection found = DetectWatermark(sampler.output(), "k").value();
  EXPECT_LT(found.p_value, 1e-30);
}

TEST(Watermark, AShortTextIsTooShortToTell) {
  EXPECT_TRUE(DetectWatermark(Ids{1, 2, 3}, "k")->is_too_short());
  Sampler plain = Make({.seed = 1});
  EXPECT_FALSE(DetectWatermark(Draw(plain, Row(1000), 40), "k")->is_too_short());
}

TEST(Watermark, APassageIsFoundInALongText) {
  Sampler plain = Make({.seed = 1});
  Ids text = Draw(plain, Row(1000), 3000);
  Sampler marking = Make({.seed = 1, .watermark_key = "k"}, text);
  for (Sampler* each : {&marking, &plain})
    std::ranges::copy(Draw(*each, Row(each == &plain ? 1000 : 30), each == &plain ? 2000 : 60),
                      std::back_inserter(text));
  const Detection found = DetectWatermark(text, "k").value();
  EXPECT_LT(found.p_value, 1e-12);
  EXPECT_NEAR(found.begin, 3000, 8);
  EXPECT_NEAR(found.end, 3060, 8);

  const Detection alone = DetectWatermark(marking.output(), "k").value();
  EXPECT_TRUE(alone.is_marked() && alone.begin == 0 && alone.end == 60);
  EXPECT_FALSE(DetectWatermark(text, "k", marking.output()).value().is_marked());
}

TEST(Watermark, IsFoundWithItsKeyAloneAndSeedsStillDiffer) {
  std::set<Ids> texts;
  for (uint64_t seed = 0; seed < 10; ++seed) {
    Sampler sampler = Make({.seed = seed, .watermark_key = "one"}, {1, 2, 3, 4});
    const Ids text = Draw(sampler, RealRows()[6], 60);
    EXPECT_LT(DetectWatermark(text, "one").value().p_value, 1e-9);
    EXPECT_GT(DetectWatermark(text, "two").value().p_value, 1e-3);
    texts.insert(text);
  }
  EXPECT_EQ(texts.size(), 10);
  EXPECT_EQ(DetectWatermark(Ids{1, 2, 3, 4}, "one").value().p_value, 1);
}

TEST(Watermark, FalseAlarmsComeAtTheStatedRateOnATextThatLoops) {
  Ids text;
  while (text.size() < 300) text.push_back(static_cast<Token>(text.size() % 7));
  int alarms = 0;
  for (int key = 0; key < 2000; ++key)
    alarms += DetectWatermark(text, std::to_string(key)).value().p_value < 0.05;
  EXPECT_NEAR(alarms, 100, 40);
}

TEST(Watermark, TheSearchForAPassageRaisesNoMoreFalseAlarms) {
  Ids text(150);
  std::iota(text.begin(), text.end(), 0);
  int alarms = 0;
  for (int key = 0; key < 600; ++key)
    alarms += DetectWatermark(text, std::to_string(key)).value().p_value < 0.2;
  EXPECT_LE(alarms, 120);
  EXPECT_GT(alarms, 60);
}

TEST(Watermark, RewindsAndSavesExactly) {
  const Row row = {0, 0.5};  // So that contexts repeat.
  const Options options = {.seed = 3, .watermark_key = "k"};
  Sampler sampler = Make(options);
  const Ids text = Draw(sampler, row, 80);
  for (const ptrdiff_t kept : {60, 17, 5, 2}) {
    ASSERT_THAT(sampler.Rewind(text.size() - kept), IsOk());
    Sampler loaded = Load(Save(sampler)).value();
    ASSERT_THAT(loaded.SetWatermarkKey("k"), IsOk());
    Sampler resumed = Make(options);
    PushAll(resumed, Ids(text.begin(), text.begin() + kept));
    for (Sampler* each : {&sampler, &loaded, &resumed})
      EXPECT_EQ(Draw(*each, row, text.size() - kept), Ids(text.begin() + kept, text.end()));
  }
}

TEST(WatermarkKey, NoRequestSetsOrClearsIt) {
  const Options marked = {.watermark_key = "hunter2"};
  for (const std::string_view name : DialectNames()) {
    SCOPED_TRACE(name);
    const Dialect dialect = DialectNamed(name).value();
    for (const char* defaults :
         {R"({"watermark_key": "hunter2"})", R"({"kbt": {"watermark_key": "hunter2"}})"}) {
      EXPECT_EQ(ReadRequest(R"({"kbt": {"top_k": 3}})", dialect, nullptr, defaults)
                    .value()
                    .options.watermark_key,
                "hunter2");
      for (const char* request :
           {R"({"watermark_key": "hunter2"})", R"({"watermark_key": null})",
            R"({"kbt": {"watermark_key": "x"}})", R"({"kbt": {"watermark_key": null}})"}) {
        EXPECT_THAT(ReadRequest(request, dialect, nullptr, defaults), IsRefused("cannot set or"));
        EXPECT_THAT(MergeRequest(marked, request, dialect), IsRefused("cannot set or"));
        EXPECT_THAT(MergeRequest({}, request, dialect), IsRefused("cannot set or"));
      }
    }
    EXPECT_THAT(ReadOptions(R"({"kbt": {"watermark_key": "x"}})", dialect),
                IsRefused("cannot set"));
    EXPECT_EQ(ReadOptions(R"({"watermark_key": "x"})", dialect).ok(), dialect == Dialect::kKbt);
    EXPECT_EQ(MergeRequest(marked, "{}", dialect).value().options.watermark_key, "hunter2");
  }
  EXPECT_THAT(MergeRequest(marked, R"({"watermarking": true})", Dialect::kVllm), IsOk());
  EXPECT_THAT(MergeRequest(marked, R"({"watermarking": false})", Dialect::kVllm),
              IsRefused("cannot turn"));
  EXPECT_THAT(ReadRequest(R"({"watermark_key": "x"})", Dialect::kKbt), IsRefused("cannot set"));
}

TEST(WatermarkKey, NewOptionsNeitherRemoveNorChangeIt) {
  Sampler sampler = Make({.watermark_key = "hunter2"});
  EXPECT_THAT(sampler.SetOptions({.top_k = 3}), IsOk());
  EXPECT_THAT(sampler.SetOptions({.watermark_key = "other"}), IsRefused("cannot change"));
  EXPECT_THAT(sampler.SetOptions({.watermark_key = "hunter2"}), IsOk());
  EXPECT_THAT(sampler.SetOptions(ReadOptions(ToJson(sampler.options())).value()), IsOk());
  EXPECT_EQ(sampler.options(), Options{.watermark_key = "hunter2"});
  EXPECT_THAT(Make({}).SetOptions({.watermark_key = "x"}), IsRefused("cannot change"));
}

TEST(WatermarkKey, IsNeverStoredAndIsNeededAgain) {
  const Row flat(50);
  Sampler sampler = Make({.seed = 1, .watermark_key = "hunter2"}, {1, 2, 3, 4});
  const std::string options = ToJson(sampler.options());
  EXPECT_THAT(options + Save(sampler), Not(HasSubstr("hunter2")));
  for (Sampler stored : {Load(Save(Load(Save(sampler)).value())).value(),
                         Make(ReadOptions(options).value(), {1, 2, 3, 4}),
                         Make(ReadRequest(options, Dialect::kKbt)->options, {1, 2, 3, 4})}) {
    EXPECT_THAT(stored.SetOptions({.seed = 1}), IsOk());
    EXPECT_THAT(UpdateOptions(stored, R"({"watermark_fingerprint": null})"), IsOk());
    EXPECT_THAT(stored.SetWatermarkKey(std::nullopt), IsRefused("give it again"));
    EXPECT_THAT(stored.SetWatermarkKey("hunter3"), IsRefused("not the key"));
    EXPECT_THAT(stored.Branch(1).Sample(flat), IsRefused("give it again"));
    const LazyMask all = [](auto, auto allowed) { std::ranges::fill(allowed, 1); };
    EXPECT_THAT(stored.Sample(flat, {.allows = all}), IsRefused("give it again"));
    EXPECT_THAT(stored.SetWatermarkKey("hunter2"), IsOk());
    Sampler original = sampler;
    EXPECT_EQ(Draw(stored, flat, 20), Draw(original, flat, 20));
  }
}

TEST(WatermarkKey, ANewOneMidTextDrawsAsAFreshSamplerWould) {
  const std::vector<float> flat(3);  // So that contexts recur.
  const Options rekeyed = {.seed = 1, .watermark_key = "second"};
  Sampler changed = Sampler::Create({.seed = 1, .watermark_key = "first"}).value();
  for (int step = 0; step < 30; ++step) ASSERT_TRUE(changed.Sample(flat).ok());
  ASSERT_TRUE(changed.SetWatermarkKey("second").ok());
  Sampler fresh = Sampler::Create(rekeyed).value();
  PushAll(fresh, Ids(changed.output().begin(), changed.output().end()));
  for (int step = 0; step < 100; ++step)
    ASSERT_EQ(changed.Sample(flat).value(), fresh.Sample(flat).value()) << step;
}

TEST(WatermarkKey, NoErrorShowsIt) {
  for (const char* json :
       {R"({"watermark_key": 123456})", R"({"watermark_key": "123456)",
        R"({"watermark_key": "123456\q"})", R"({"watermark_key": 123456e999})",
        R"({"watermark_key": "123456" x})", R"({"Watermark-Key": "123456)", R"({"kbt": "123456"})",
        R"({"top_k": "{\"watermark_key\": \"123456\"}"})", R"({"watermark_key=123456": 1})",
        // A file that holds the key alone.
        "123456", R"("123456")", R"("123456)", "123456e999\n", "123456.f"}) {
    const absl::Status status = ReadOptions(json).status();
    EXPECT_THAT(status, IsRefused("")) << json;
    EXPECT_THAT(std::string(status.message()), Not(HasSubstr("123456")));
  }
  EXPECT_THAT(Validate({.watermark_key = ""}), IsRefused("watermark_key is empty"));
  EXPECT_THAT(DetectWatermark({}, ""), IsRefused("watermark_key is empty"));
  for (const char* bytes :
       {"\xFF", "\x80", "a\xC3", "\xC0\x80", "\xED\xA0\x80", "\xF4\x90\x80\x80"})
    EXPECT_THAT(Validate({.watermark_key = bytes}), IsRefused("UTF-8"));
}

}  // namespace
}  // namespace kbt::testing
