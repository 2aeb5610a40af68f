// A draw from a hidden state gives the token of the whole row.

#include <algorithm>
#include <thread>

#include "sampler/dialects.h"
#include "tests/head/heads.h"

namespace kbt::testing {
namespace {

struct Tally {
  size_t steps = 0;
  size_t different = 0;
  size_t whole_rows = 0;
};

void RunCase(uint64_t seed, float margin, Tally& tally) {
  Dice dice(seed);
  const size_t rows = dice.OneOf<size_t>({1, 63, 65, 1000, 1000, 3001, 3001});
  const size_t width = dice.OneOf<size_t>({1, 7, 64, 65, 100, 100});
  const TypedRow weights =
      InAnyType(MakeWeights(static_cast<Kind>(seed % kKinds), rows, width, dice), dice);
  Row bias = Gaussians(dice.Chance(0.3) ? rows : 0, 2, dice);
  if (bias.size() > 1) bias[1] = -kInf;
  const absl::StatusOr<Head> head =
      Head::Create({weights.logits().data(), rows, width, weights.logits().dtype()},
                   {bias, dice.OneOf({1.f, 1.f, 0.25f, 3.f}), dice.OneOf({0.f, 0.f, 5.f, 30.f}),
                    dice.Chance(0.2), margin});
  if (weights.logits().dtype() == DType::kFloat16 && !head.ok()) return;  // Outliers overflow.
  ASSERT_THAT(head, IsOk());

  Options options = dice.Chance(0.85) ? RandomPrefixCuts(dice) : RandomStages(dice, 0.3);
  const Ids favourites = Favourites(WholeRow(*head, MakeState(width, dice)), rows, dice);
  if (dice.Chance(0.5)) AddRandomEdits(options, favourites, dice);
  SCOPED_TRACE("case " + std::to_string(seed) + ": " + ToJson(options));
  Sampler whole = Make(options, RandomText(favourites, 20, dice));
  for (int step = 0; step < 8; ++step) {
    const Row state = MakeState(width, dice);
    const std::vector<uint32_t> words = RandomMask(rows, dice);
    const Mask mask = dice.Chance(0.3) ? Mask(words) : std::nullopt;
    const bool is_lazy = mask && dice.Chance(0.5);
    const LazyMask allows = [&](std::span<const Token> ids, std::span<uint8_t> allowed) {
      for (size_t i = 0; i < ids.size(); ++i) {
        const auto id = static_cast<size_t>(ids[i]);
        allowed[i] = id / 32 < words.size() && (words[id / 32] >> id % 32 & 1) != 0;
      }
    };
    const Sampler before = whole;
    const Row row = WholeRow(*head, state);
    const absl::StatusOr<Token> wanted = whole.Sample(row, mask);
    OnEveryTarget([&] {
      EXPECT_EQ(WholeRow(*head, state), row);
      Sampler own = before;
      const absl::StatusOr<Token> got =
          head->Sample(own, state, is_lazy ? HeadDraw{.allows = &allows} : HeadDraw{.mask = mask});
      const bool is_same = got.status().code() == wanted.status().code() &&
                           std::ranges::equal(own.output(), whole.output());
      EXPECT_TRUE(is_same || margin < HeadOptions().margin) << got.status() << wanted.status();
      ++tally.steps;
      tally.different += !is_same;
    });
  }
  tally.whole_rows += head->counts().whole_rows;
}

TEST(Head, DrawsTheTokenOfTheWholeRow) {
  Tally tally;
  for (uint64_t seed = 0; seed < Cases(250) && !HasFailure(); ++seed)
    RunCase(seed, HeadOptions().margin, tally);
  EXPECT_LT(tally.whole_rows, tally.steps / 2);
}

TEST(Head, AMarginOfOneDeviationChangesTokens) {
  Tally tally;
  for (uint64_t seed = 0; seed < 250 && tally.different == 0; ++seed) RunCase(seed, 1, tally);
  EXPECT_GT(tally.different, 0);
}

class OneHead : public ::testing::Test {
 protected:
  static constexpr size_t kRows = 6000;
  static constexpr size_t kWidth = 128;

  Dice dice_{1};
  Row weights_ = MakeWeights(Kind::kSkewed, kRows, kWidth, dice_);
  Row state_ = MakeState(kWidth, dice_);
  LogitMatrix matrix_ = {weights_.data(), kRows, kWidth, DType::kFloat32};
  Head head_ = MakeHead(weights_, kWidth);
  Sampler sampler_ =
      Make({.temperature = 0.8, .top_k = 40, .top_p = 0.95, .min_p = 0.05, .seed = 1});
};

TEST_F(OneHead, ALogitIsTheProductWithItsBiasScaleAndCap) {
  const Row bias = Gaussians(kRows, 1, dice_);
  const Head head = MakeHead(weights_, kWidth, {.bias = bias, .scale = 0.5, .soft_cap = 30});
  const Row row = WholeRow(head, state_);
  for (size_t id = 0; id < kRows; ++id) {
    double z = bias[id];
    for (size_t j = 0; j < kWidth; ++j) z += double{weights_[id * kWidth + j]} * state_[j];
    ASSERT_NEAR(row[id], 30 * std::tanh(z * 0.5 / 30), 1e-4);
  }
  Row named(2);
  EXPECT_THAT(head.LogitsOf(state_, Ids{5999, 7}, named), IsOk());
  EXPECT_EQ(named, (Row{row[5999], row[7]}));
}

TEST_F(OneHead, OpensFewTokensAndTakesUnderFourBitsAWeight) {
  for (int i = 0; i < 50; ++i)
    ASSERT_THAT(head_.Sample(sampler_, MakeState(kWidth, dice_)), IsOk());
  EXPECT_EQ(head_.counts().draws, 50);
  EXPECT_EQ(head_.counts().whole_rows, 0);
  EXPECT_LT(head_.counts().opened, 50 * kRows / 10);
  EXPECT_LT(head_.screen_bytes(), kRows * (kWidth / 4 + 40));
}

TEST_F(OneHead, AStageThatNeedsTheWholeRowGetsIt) {
  Sampler typical = Make({.seed = 1, .typical_p = 0.5});
  EXPECT_EQ(head_.Peek(typical, state_), typical.Peek(WholeRow(head_, state_)));
  EXPECT_EQ(head_.counts().whole_rows, 1);
}

TEST_F(OneHead, ATightMaskOpensOnlyWhatItAllows) {
  const std::vector<uint32_t> mask = {0b1010};
  EXPECT_EQ(head_.Peek(sampler_, state_, {.mask = mask}),
            sampler_.Peek(WholeRow(head_, state_), mask));
  EXPECT_EQ(head_.counts().opened, 2);
}

TEST_F(OneHead, AMaskThatIsNotPackedIsRefused) {
  const std::vector<uint32_t> ones(kRows, 1);
  EXPECT_THAT(head_.Peek(sampler_, state_, {.mask = ones}), IsRefused("a bit for each token"));
}

TEST_F(OneHead, TheHostsArithmeticDefinesTheLogits) {
  const auto read = [&](Token id, float* values) {
    std::copy_n(&weights_[id * kWidth], kWidth, values);
  };
  const auto multiply = [&](const HiddenState& state, std::span<const Token> ids, float* products) {
    EXPECT_EQ(state.host, this);
    for (const Token id : ids) {
      double sum = 0;
      for (size_t j = 0; j < kWidth; ++j)
        sum += double{weights_[id * kWidth + j]} * state.values[j];
      *products++ = static_cast<float>(sum);
    }
  };
  const Head host = Head::Create(HostWeights{kRows, kWidth, read, multiply}).value();
  Row row(kRows);
  ASSERT_THAT(host.Logits({state_, this}, row), IsOk());
  EXPECT_NE(row, WholeRow(head_, state_));
  EXPECT_EQ(host.Peek(sampler_, {state_, this}), sampler_.Peek(row));
}

TEST_F(OneHead, ThreadsShareItAndAnExecutorChangesNothing) {
  const Executor two = [](size_t count, const std::function<void(size_t)>& task) {
    const std::jthread other([&] {
      for (size_t i = 1; i < count; i += 2) task(i);
    });
    for (size_t i = 0; i < count; i += 2) task(i);
  };
  const Head made = Head::Create(matrix_, {}, two).value();
  Sampler first = sampler_;
  const Ids wanted = Draw(first, WholeRow(head_, state_), 10);
  std::vector<std::jthread> threads;
  for (const bool checks : {false, true}) {
    threads.emplace_back([&, checks] {
      Sampler own = sampler_;
      for (const Token token : wanted)
        EXPECT_EQ(made.Sample(own, state_, {.executor = &two, .checks = checks}).value(), token);
    });
  }
}

TEST_F(OneHead, HugeAndTinyStatesAreDrawnAsTheirRowsAre) {
  for (const float scale : {0.f, 1e-42f, 1e-30f, 1e-20f, 1e20f, 1e30f, 1e36f, 1e38f}) {
    Row state = state_;
    for (float& value : state) value = std::clamp(value, -1.f, 1.f) * scale;
    for (Sampler sampler : {sampler_, Make({.temperature = 0})})
      EXPECT_EQ(head_.Peek(sampler, state), sampler.Peek(WholeRow(head_, state))) << scale;
  }
}

TEST_F(OneHead, ABadStateIsNamedAndRecordsNothing) {
  EXPECT_THAT(head_.Sample(sampler_, Row(127)),
              IsRefused("127 values, but the head's rows have 128"));
  state_[9] = NAN;
  EXPECT_THAT(head_.Sample(sampler_, state_), Fails(kBadLogit, "the state has NaN at 9"));
  EXPECT_TRUE(sampler_.output().empty());
  Row room(1);
  EXPECT_THAT(head_.Logits(Row(kWidth), room), IsRefused("room for 1 logits"));
  EXPECT_THAT(head_.LogitsOf(Row(kWidth), Ids{6000}, room), IsRefused("6000"));
}

TEST_F(OneHead, BadWeightsAndOptionsAreNamed) {
  EXPECT_THAT(Head::Create(matrix_, {.bias = Row(3)}), IsRefused("3 values for 6000 rows"));
  EXPECT_THAT(Head::Create(matrix_, {.bias = Row(kRows, NAN)}), IsRefused("the bias has NaN"));
  EXPECT_THAT(Head::Create(matrix_, {.scale = -1}), IsRefused("scale"));
  EXPECT_THAT(Head::Create(matrix_, {.soft_cap = NAN}), IsRefused("soft_cap"));
  EXPECT_THAT(Head::Create(matrix_, {.margin = -1}), IsRefused("margin"));
  EXPECT_THAT(Head::Create({weights_.data(), 0, kWidth, DType::kFloat32}), IsRefused("0 rows"));
  EXPECT_THAT(Head::Create({weights_.data(), 2, 16385, DType::kFloat32}), IsRefused("16384"));
  for (const size_t row : {0, 4321}) {
    const float kept = std::exchange(weights_[row * kWidth + 5], row == 0 ? kInf : NAN);
    EXPECT_THAT(Head::Create(matrix_), IsRefused("in row " + std::to_string(row) + ", column 5"));
    weights_[row * kWidth + 5] = kept;
  }
}

TEST(Head, AnEditOfTheCallersWeightsCannotReachIt) {
  Dice dice(1);
  Row weights = MakeWeights(Kind::kGaussian, 3000, 64, dice);
  const LogitMatrix view(weights.data(), 3000, 64, DType::kFloat32);
  const Row state = MakeState(64, dice);
  const Head head = Head::Create(view).value();
  const Row before = WholeRow(head, state);
  EXPECT_TRUE(head.Holds(view));
  for (size_t j = 0; j < 64; ++j) weights[size_t{1234} * 64 + j] += 100 * state[j];
  EXPECT_FALSE(head.Holds(view));
  EXPECT_EQ(WholeRow(head, state), before);
  Sampler greedy = Make({.temperature = 0});
  EXPECT_EQ(head.Peek(greedy, state), greedy.Peek(before));
}

TEST(Head, ABiasOfMinusABillionIsAMask) {
  Dice dice(1);
  const Row weights = MakeWeights(Kind::kGaussian, 3000, 64, dice);
  Row bias(3000);
  bias[7] = -1e9f;
  const Head head = MakeHead(weights, 64, {.bias = bias});
  const Row state = MakeState(64, dice);
  Sampler only = Make({.allowed_token_ids = Ids{7}});
  EXPECT_THAT(head.Peek(only, state), Fails(kNoCandidate, ""));
  Sampler lifting = Make({.logit_bias = {{7, 2e9}}});
  EXPECT_EQ(head.Peek(lifting, state), lifting.Peek(WholeRow(head, state)));
  EXPECT_EQ(lifting.Peek(WholeRow(head, state)).value(), 7);
  const std::vector<uint32_t> mask = PackMask({{7}});
  EXPECT_THAT(head.Peek(lifting = Make({}), state, {.mask = mask}), Fails(kNoCandidate, ""));
}

}  // namespace
}  // namespace kbt::testing
