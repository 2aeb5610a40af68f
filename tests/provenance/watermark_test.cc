// The watermark: its pinned stream, its statistics, and who may see or change its key.

#include "sampler/provenance/watermark.h"

#include <fstream>
#include <numeric>
#include <set>

#include "nlohmann/json.hpp"
#include "sampler/dialects.h"
#include "sampler/internal/rules/watermark.h"
#include "sampler/lazy_mask.h"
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

TEST(Watermark, KeepsItsPublishedVectors) {
  std::ifstream file("tests/data/watermark.jsonl");
  int checked = 0;
  for (std::string line; std::getline(file, line);) {
    const nlohmann::json v = nlohmann::json::parse(line);
    if (!v.contains("key")) continue;
    const Options options = {.seed = v["seed"], .watermark_key = v["key"]};
    const Row row = v["logits"];
    Ids text = v["prompt"];
    Sampler sampler = Make(options, text);
    internal::Reference reference(options, text);
    for (const Token token : v["tokens"]) {
      ASSERT_EQ(sampler.Sample(row).value(), token);
      ASSERT_EQ(reference.Sample(row).value().token, token);
      text.push_back(token);
    }
    const Detection found = DetectWatermark(text, *options.watermark_key).value();
    EXPECT_EQ(found.contexts, v["contexts"]);
    EXPECT_NEAR(found.p_value / v["p_value"].get<double>(), 1, 1e-9);
    ++checked;
  }
  EXPECT_EQ(checked, 3);
}

// Three tokens have few contexts, so most steps repeat one. Each count is within 4.5 deviations.
TEST(Watermark, TheDistributionIsExactOverKeys) {
  const std::vector<double> p = {0.6, 0.3, 0.1};
  const Row row = LogOf({0.6, 0.3, 0.1});
  constexpr int kKeys = 4000;
  double pairs[2][9] = {};
  for (int key = 0; key < kKeys; ++key) {
    Sampler sampler = Make({.seed = 1, .watermark_key = std::to_string(key)}, {0, 0, 0, 0});
    const Ids text = Draw(sampler, row, 20);
    ++pairs[0][3 * text[0] + text[1]];
    ++pairs[1][3 * text[18] + text[19]];
  }
  for (int i = 0; i < 9; ++i) {
    const double mean = kKeys * p[i / 3] * p[i % 3];
    EXPECT_NEAR(pairs[1][i], mean, 4.5 * std::sqrt(mean)) << i;
    // After a first 0 the context repeats, and the one seed then decides for every key.
    if (i >= 3) {
      EXPECT_NEAR(pairs[0][i], mean, 4.5 * std::sqrt(mean)) << i;
    }
  }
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

TEST(Watermark, RewindsSavesAndResumesExactly) {
  const Row row = {0, 0.5};  // So that contexts repeat.
  const Options options = {.seed = 3, .watermark_key = "k"};
  Sampler sampler = Make(options);
  const Ids text = Draw(sampler, row, 80);
  for (const ptrdiff_t kept : {60, 17, 5, 2}) {
    ASSERT_THAT(sampler.Rewind(text.size() - kept), IsOk());
    Sampler loaded = Load(Save(sampler)).value();
    ASSERT_THAT(loaded.SetWatermarkKey("k"), IsOk());
    Sampler resumed = Make(options, Ids(text.begin(), text.begin() + kept));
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
    EXPECT_THAT(SampleLazily(stored, flat, all), IsRefused("give it again"));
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
  ASSERT_TRUE(fresh.SetPrompt(changed.output()).ok());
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
