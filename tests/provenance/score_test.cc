// Scoring a given text, and replaying its seed.

#include <algorithm>

#include "sampler/dialects.h"
#include "sampler/provenance/replay.h"
#include "tests/support/testing.h"

namespace kbt::testing {
namespace {

using ::testing::ElementsAre;

TEST(Score, GivesTheRolloutsOwnNumbersWhateverTheSeed) {
  size_t checked = 0;
  for (uint64_t seed = 0; seed < Cases(400) && !HasFailure(); ++seed) {
    Dice dice(seed);
    const Case c = EditedCase(1 + dice.Below(3000), RandomStages(dice, 0.2), dice);
    SCOPED_TRACE(ToJson(c.options));
    const auto scale = static_cast<Scale>(seed % 3);
    const Sampler start = Make(c.options, c.prompt);
    Sampler sampler = start;
    std::vector<double> logprobs;
    std::vector<double> entropies;
    for (Logprobs got; logprobs.size() < 6;) {
      if (!sampler.Sample(c.row.logits(), c.mask, {scale, 5000}, got).ok()) break;
      logprobs.push_back(got.logprob);
      double& entropy = entropies.emplace_back();
      for (const TokenLogprob each : got.top) entropy -= std::exp(each.logprob) * each.logprob;
    }
    const std::vector<Logits> rows(logprobs.size(), c.row.logits());
    const std::vector<Mask> masks(logprobs.size(), c.mask);
    const Scores scores = start.Score(rows, sampler.output(), scale, masks).value();
    EXPECT_EQ(scores.logprobs, logprobs);
    EXPECT_THAT(scores.entropies, AreNear(entropies, 1e-5));
    EXPECT_TRUE(std::ranges::equal(scores.drawn, sampler.output()));
    if (c.options.xtc_probability == 0) {  // Its coin is the seed's.
      EXPECT_EQ(start.Branch(0).Score(rows, sampler.output(), scale, masks).value().logprobs,
                logprobs);
    }
    checked += logprobs.size();
  }
  EXPECT_GT(checked, 3 * Cases(400));
}

TEST(Score, ATokenThatWasCutHasMinusInfinityAndOneOutsideTheRowIsAnError) {
  const Row row = LogOf({2, 1, 1});
  const std::vector<Logits> rows = {row, row};
  const Sampler sampler = Make({.top_k = 2, .seed = 1});
  const Scores scores = sampler.Score(rows, Ids{2, 1}, Scale::kFinal).value();
  EXPECT_THAT(scores.logprobs, ElementsAre(-kInf, ::testing::DoubleNear(-std::log(3), 1e-7)));
  EXPECT_THAT(sampler.Score(rows, Ids{0}), IsRefused("2 rows but 1 tokens"));
  EXPECT_THAT(sampler.Score(rows, Ids{0, 3}), IsRefused("row 1"));
}

struct Transcript {
  explicit Transcript(const Options& options, size_t steps = 150) {
    Sampler sampler = Make(options, {7});
    for (size_t i = 0; i < steps; ++i) {
      const Row& real = RealRows()[i % RealRows().size()];
      rows.emplace_back(real.begin(), real.begin() + 3000);
      tokens.push_back(sampler.Sample(rows.back()).value());
    }
  }

  ReplayReport Under(const Options& options, double margin = kUsualMargin) const {
    return Replay(Make(options, {7}), std::vector<Logits>(rows.begin(), rows.end()), tokens, margin)
        .value();
  }

  std::vector<Row> rows;
  Ids tokens;
};

TEST(Replay, TellsTheRightSeedFromAWrongOneAndFromWrongSettings) {
  const Transcript text({.temperature = 0.8, .top_p = 0.9, .seed = 1});
  const ReplayReport right = text.Under({.temperature = 0.8, .top_p = 0.9, .seed = 1});
  EXPECT_EQ(right.verdict, ReplayReport::kConsistent);
  EXPECT_EQ(right.matches, 150);
  EXPECT_EQ(right.largest_loss, 0);

  const ReplayReport seed = text.Under({.temperature = 0.8, .top_p = 0.9, .seed = 2});
  EXPECT_EQ(seed.verdict, ReplayReport::kInconsistent);
  EXPECT_NEAR(static_cast<double>(seed.matches), seed.expected_matches, 15);
  EXPECT_GT(seed.p_value, 1e-3);

  const ReplayReport heat = text.Under({.temperature = 0.95, .top_p = 0.9, .seed = 1});
  EXPECT_EQ(heat.verdict, ReplayReport::kInconsistent);
  EXPECT_GT(heat.matches, 120);
  EXPECT_LT(heat.p_value, 1e-9);
}

TEST(Replay, NamesTheHistoryWhenTheTrueSeedFailsOnAWrongOne) {
  const Options options = {.seed = 1};
  const std::vector<float> flat(100);
  const std::vector<Logits> rows(20, flat);
  Sampler writer = Sampler::Create(options).value();
  ASSERT_TRUE(writer.SetPrompt(Ids{7}).ok());
  for (const Logits& row : rows) ASSERT_TRUE(writer.Sample(row).ok());
  const auto reason = [&](const Sampler& s) {
    return Replay(s, rows, writer.output()).value().reason;
  };
  EXPECT_THAT(reason(writer), ::testing::HasSubstr("the output that the sampler already has"));
  EXPECT_THAT(reason(Make(options)), ::testing::HasSubstr("No prompt was given"));
  EXPECT_EQ(Replay(Make(options), rows, writer.output())->verdict, ReplayReport::kCannotTell);
}

TEST(Replay, AllowsForSlightlyDifferentLogitsAtTheEdgeOfACutToo) {
  size_t mismatches = 0;
  for (uint64_t seed = 0; seed < 16; ++seed) {
    const Options options = {.temperature = 1.2, .top_k = 4, .min_p = 0.2, .seed = seed};
    Transcript text(options);
    Dice dice(seed);
    for (Row& row : text.rows) {
      for (float& logit : row) logit += static_cast<float>(dice.Between(-0.04, 0.04));
    }
    const ReplayReport report = text.Under(options);
    EXPECT_EQ(report.verdict, ReplayReport::kConsistent) << seed;
    EXPECT_EQ(text.Under(options, 0).beyond_margin, report.steps - report.matches);
    mismatches += report.steps - report.matches;
  }
  EXPECT_GT(mismatches, 5);
}

TEST(Replay, GivesTheExactChanceAndTheLoss) {
  const Row coin = {0, 0};
  Sampler sampler = Make({.seed = 1});
  Ids tokens = Draw(sampler, coin, 10);
  tokens.back() = 1 - tokens.back();
  const std::vector<Logits> rows(10, coin);
  const ReplayReport report = Replay(Make({.seed = 1}), rows, tokens, 100).value();
  EXPECT_NEAR(report.p_value, 11.0 / 1024, 1e-12);
  EXPECT_NEAR(report.expected_matches, 5, 1e-9);

  const Row apart = {3, 0, -kInf};
  const auto loss = [&](Token token) {
    return Replay(Make({.temperature = 0, .seed = 1}), std::vector<Logits>{apart}, Ids{token})
        .value()
        .largest_loss;
  };
  EXPECT_NEAR(loss(1), 3, 0.03);
  EXPECT_EQ(loss(2), kInf);
  EXPECT_THAT(Replay(Make({}), rows, tokens), IsRefused("needs the option seed"));
  EXPECT_THAT(Replay(sampler, rows, tokens, NAN), IsRefused("margin"));
}

TEST(Replay, CannotTellForGreedyMarkedOrNearlyCertainText) {
  for (const Options& options : {Options{.temperature = 0, .seed = 1},
                                 {.temperature = 0.02, .seed = 1},
                                 {.seed = 1, .watermark_key = "k"}}) {
    EXPECT_EQ(Transcript(options, 24).Under(options).verdict, ReplayReport::kCannotTell);
  }
}

}  // namespace
}  // namespace kbt::testing
