#include "sampler/draft/drafter.h"

#include <cmath>

#include "sampler/c/kbt_draft.h"
#include "sampler/saved.h"
#include "tests/support/cases.h"
#include "tests/support/testing.h"

namespace kbt::testing {
namespace {

using ::testing::HasSubstr;

const DraftCosts kCheap = {0.05, {1, 1.05, 1.1, 1.15, 1.2}};

// The 500 best logits of a real row, with an error of this size.
std::vector<float> RowAt(size_t step, double error, Dice& dice) {
  static const auto kRows = [] {
    auto rows = RealRows();
    for (auto& row : rows) {
      std::ranges::sort(row, std::greater());
      row.resize(500);
    }
    return rows;
  }();
  std::vector<float> row = kRows[step % kRows.size()];
  for (float& logit : row) logit += static_cast<float>(error * dice.Normal());
  return row;
}

// Returns tokens for each unit of cost. With a `fixed` length, no plan is used.
double Write(Drafter& drafter, double error, const DraftCosts& costs, size_t length,
             std::optional<size_t> fixed = {}) {
  Sampler sampler = Sampler::Create({.temperature = 0.8, .seed = 1}).value();
  Dice dice(1);
  double cost = 0;
  while (sampler.output().size() < length) {
    const size_t at = sampler.output().size();
    while (fixed ? drafter.draft().size() < *fixed : drafter.Plan(costs)->draft_on) {
      EXPECT_TRUE(drafter.Propose(sampler, RowAt(at + drafter.draft().size(), error, dice)).ok());
      cost += costs.step;
    }
    const auto draft = drafter.draft().first(fixed.value_or(drafter.Plan(costs)->send));
    cost += costs.passes[draft.size()];
    for (size_t i = 0;; ++i) {
      const Token token = sampler.Sample(RowAt(at + i, 0, dice)).value();
      if (i == draft.size() || token != draft[i]) break;
    }
    drafter.Learn(sampler.output().subspan(at));
  }
  return static_cast<double>(sampler.output().size()) / cost;
}

TEST(Drafter, OnTheTargetsOwnRowsItProposesTheTargetsTokensAndChangesNothing) {
  for (uint64_t seed = 0; seed < 300; ++seed) {
    SCOPED_TRACE(seed);
    Dice dice(seed);
    Options options = RandomStages(dice, 0.3);
    options.seed = seed;
    if (dice.Chance(0.3)) options.watermark_key = "a key";
    AddRandomEdits(options, {0, 1, 2, 3, 4, 5}, dice);
    Sampler target = Sampler::Create(options).value();
    Sampler alone = target;
    const std::string saved = Save(target);
    Drafter drafter;
    for (size_t i = 0; i < 7; ++i) {
      const std::vector<float> row = RowAt(i, 0, dice);
      const absl::StatusOr<Token> token = alone.Sample(row);
      const absl::StatusOr<Proposal> proposal = drafter.Propose(target, row);
      ASSERT_EQ(proposal.status(), token.status());
      ASSERT_EQ(Save(target), saved);
      if (!token.ok()) break;
      ASSERT_EQ(proposal->token, *token);
      ASSERT_TRUE(proposal->chance > 0 && proposal->chance < 1) << proposal->chance;
    }
  }
}

TEST(Drafter, ItsChancesComeTrue) {
  for (const double error : {0.3, 1.0, 3.0}) {
    Drafter drafter;
    Sampler sampler = Sampler::Create({.seed = 2}).value();
    Dice dice(2);
    double excess[2] = {};  // Of the doubtful proposals, and of the confident.
    for (size_t step = 0; step < 4000; ++step) {
      const Proposal proposal = drafter.Propose(sampler, RowAt(step, error, dice)).value();
      const Token token = sampler.Sample(RowAt(step, 0, dice)).value();
      drafter.Learn({&token, 1});
      excess[proposal.chance > 0.6] += (proposal.chance - (token == proposal.token)) / 4000;
    }
    EXPECT_LT(std::abs(excess[0]) + std::abs(excess[1]), 0.04) << error;
  }
}

TEST(Drafter, ItsPlansRivalTheBestFixedLength) {
  for (const DraftCosts& costs : {kCheap, {0.1, {1, 1.61, 2.17, 1.56}}, {0.6, {1, 1.7, 2.4, 3}}}) {
    for (const double error : {0.2, 1.0, 5.0}) {
      double best = 0;
      for (size_t length = 0; length < costs.passes.size(); ++length) {
        Drafter unused;
        best = std::max(best, Write(unused, error, costs, 1500, length));
      }
      Drafter drafter;
      EXPECT_GT(Write(drafter, error, costs, 1500), 0.96 * best) << costs.step << " " << error;
    }
  }
}

TEST(Drafter, ACheapStepIsTakenToSeeIfItsTokenIsWorthSending) {
  const DraftCosts costs = {0.01, {1, 1.8}};  // Only a chance over 0.8 pays, and the usual is 0.7.
  Sampler sampler = Sampler::Create({.temperature = 0}).value();
  for (const float lead : {0.01f, 9.0f}) {
    Drafter drafter;
    ASSERT_TRUE(drafter.Plan(costs)->draft_on);
    ASSERT_TRUE(drafter.Propose(sampler, std::vector{lead, 0.0f}).ok());
    EXPECT_EQ(drafter.Plan(costs)->send, lead > 1 ? 1 : 0);
  }
  EXPECT_FALSE(Drafter().Plan({0.5, {1, 1.8}})->draft_on);
}

TEST(Drafter, ANewOneTriesAModelThatOnlyGoodDraftsWouldPayFor) {
  const DraftCosts costs = {0.7, {1, 1.1}};  // Only a chance over 0.8 pays.
  Sampler sampler = Sampler::Create({.temperature = 0}).value();
  Drafter drafter;
  ASSERT_TRUE(drafter.Plan(costs)->draft_on);
  ASSERT_TRUE(drafter.Propose(sampler, std::vector{1.0f, 0.0f}).ok());
  drafter.Learn(std::vector{1});
  EXPECT_FALSE(drafter.Plan(costs)->draft_on);
}

TEST(Drafter, ItGivesUpOnABadModelAndNoticesAGoodOne) {
  const DraftCosts costs = {0.3, {1, 1.1, 1.2, 1.3}};
  Drafter drafter;
  Write(drafter, 20, costs, 300);
  EXPECT_GT(Write(drafter, 20, costs, 300), 0.95);
  Write(drafter, 0, costs, 600);
  EXPECT_GT(Write(drafter, 0, costs, 300), 1.7);
}

TEST(Drafter, ARowMayBeShorterThanTheTargets) {
  Sampler target = Sampler::Create({.temperature = 0, .vocab_size = 5}).value();
  EXPECT_EQ(Drafter().Propose(target, std::vector<float>{1, 9, 2})->token, 1);
  EXPECT_THAT(target.Peek(std::vector<float>{1, 9, 2}).status().message(), HasSubstr("fewer than"));
  Sampler biased = Sampler::Create({.vocab_size = 900, .logit_bias = {{800, 100}}}).value();
  EXPECT_EQ(Drafter().Propose(biased, std::vector<float>{-2e4, -1e4})->token, 1);
}

TEST(Drafter, BadCostsAreRefused) {
  EXPECT_THAT(Drafter().Plan({0.1, {}}).status().message(), HasSubstr("passes"));
  EXPECT_THAT(Drafter().Plan({0.1, {1, NAN}}).status().message(), HasSubstr("passes"));
  EXPECT_THAT(Drafter().Plan({-1, {1}}).status().message(), HasSubstr("step"));
}

TEST(Drafter, FromC) {
  kbt_sampler* target = nullptr;
  kbt_drafter* drafter = nullptr;
  ASSERT_EQ(kbt_sampler_create(R"({"seed": 1})", "kbt", nullptr, &target), KBT_OK);
  ASSERT_EQ(kbt_drafter_create(nullptr, &drafter), KBT_OK);
  const float logits[] = {0, 20, 1};
  kbt_row row = {};
  row.logits = logits;
  row.size = 3;
  int32_t token = 0;
  int32_t draft_on = 0;
  size_t send = 0;
  EXPECT_EQ(kbt_drafter_propose(drafter, target, &row, &token, nullptr), KBT_OK);
  EXPECT_EQ(kbt_drafter_plan(drafter, 0.05, kCheap.passes.data(), 5, &draft_on, &send), KBT_OK);
  EXPECT_EQ(std::tuple(token, draft_on, send), std::tuple(1, 1, size_t{1}));
  EXPECT_EQ(kbt_drafter_learn(drafter, &token, 1), KBT_OK);
  EXPECT_EQ(kbt_drafter_plan(drafter, 9, kCheap.passes.data(), 5, &draft_on, &send), KBT_OK);
  EXPECT_EQ(std::tuple(draft_on, send), std::tuple(0, size_t{0}));
  EXPECT_EQ(kbt_drafter_learn(drafter, nullptr, 1), KBT_BAD_ARGUMENT);
  kbt_drafter_free(drafter);
  kbt_sampler_free(target);
}

}  // namespace
}  // namespace kbt::testing
