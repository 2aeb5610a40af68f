// A replay never calls a true text inconsistent, and still sees through a false one.

#include "sampler/provenance/replay.h"

#include "sampler/dialects.h"
#include "tests/support/testing.h"

namespace kbt::testing {
namespace {

ReplayReport::Verdict VerdictOn(const Sampler& claim, const std::vector<Row>& rows,
                                std::span<const Token> text) {
  return Replay(claim, std::vector<Logits>(rows.begin(), rows.end()), text).value().verdict;
}

TEST(Replay, TwoLogitsThatChangePlacesUnderXtcAreWithinTheMargin) {
  const Sampler start = Make({.seed = 1, .xtc_probability = 1});
  Sampler writer = start;
  const std::vector<Row> rows = {{0, 0.001f}};
  const ReplayReport report =
      Replay(start, std::vector<Logits>{rows[0]}, Draw(writer, Row{0.001f, 0}, 1)).value();
  EXPECT_EQ(report.matches, 0);
  EXPECT_EQ(report.beyond_margin, 0);
  EXPECT_EQ(report.verdict, ReplayReport::kCannotTell);
}

TEST(Replay, NoTrueTextIsInconsistentWhateverTheStages) {
  size_t with_mismatches = 0;
  for (uint64_t seed = 0; seed < Cases(3000) && !HasFailure(); ++seed) {
    Dice dice(seed);
    const size_t size = dice.OneOf<size_t>({2, 3, 8, 40, 200});
    const Shape shape = dice.OneOf({Shape::kPeaked, Shape::kFlat, Shape::kTied, Shape::kReal});
    Options options = RandomStages(dice, dice.OneOf({0.1, 0.3}));
    if (dice.Chance(0.3)) options.repetition_penalty = 2;
    SCOPED_TRACE(ToJson(options));
    Sampler writer = Make(options, {INT32_MAX});  // With no prompt, none would be.
    const Sampler start = writer;
    std::vector<Row> rows;
    for (int step = 0; step < 8; ++step) {
      Row& row = rows.emplace_back(MakeRow(shape, size, dice));
      ASSERT_THAT(writer.Sample(row), IsOk());
      for (float& logit : row)
        logit += static_cast<float>(dice.OneOf({-0.0499, 0.0499, dice.Between(-0.0499, 0.0499)}));
    }
    const ReplayReport report =
        Replay(start, std::vector<Logits>(rows.begin(), rows.end()), writer.output()).value();
    EXPECT_NE(report.verdict, ReplayReport::kInconsistent) << seed;
    with_mismatches += report.matches < report.steps;
  }
  EXPECT_GT(with_mismatches, Cases(3000) / 3);
}

TEST(Replay, AnotherSeedIsInconsistentUnderEachStage) {
  std::vector<Row> rows;
  while (rows.size() < 48) rows.push_back(RealRows()[rows.size() % RealRows().size()]);
  for (const char* json :
       {"{}", R"({"top_k": 5})", R"({"top_p": 0.8})", R"({"min_p": 0.1})", R"({"typical_p": 0.8})",
        R"({"xtc_probability": 1})", R"({"mirostat": 1})", R"({"mirostat": 2})",
        R"({"adaptive_target": 0.3, "top_k": 40})", R"({"top_n_sigma": 2})", R"({"top_h": 0.7})",
        R"({"eta_cutoff": 0.01})", R"({"dynatemp_range": 0.5})", R"({"target_entropy": 2})"}) {
    SCOPED_TRACE(json);
    Options options = ReadOptions(json).value();
    options.seed = 1;
    Sampler writer = Make(options, {7});
    for (const Row& row : rows) ASSERT_THAT(writer.Sample(row), IsOk());
    EXPECT_EQ(VerdictOn(Make(options, {7}), rows, writer.output()), ReplayReport::kConsistent);
    options.seed = 2;
    EXPECT_EQ(VerdictOn(Make(options, {7}), rows, writer.output()), ReplayReport::kInconsistent);
  }
}

}  // namespace
}  // namespace kbt::testing
