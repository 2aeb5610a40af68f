// A draw that opens few tokens gives the token of the whole row and the whole mask.

#include <algorithm>
#include <numeric>
#include <stdexcept>

#include "sampler/dialects.h"
#include "sampler/internal/lazy/lazy_draw.h"
#include "tests/support/close_calls.h"
#include "tests/support/testing.h"

namespace kbt::testing {
namespace {

LazyMask Asking(std::span<const uint32_t> words, size_t& asked) {
  return [words, &asked](std::span<const Token> ids, std::span<uint8_t> allowed) {
    asked += ids.size();
    for (size_t i = 0; i < ids.size(); ++i) {
      const auto id = static_cast<size_t>(ids[i]);
      allowed[i] = id / 32 < words.size() && (words[id / 32] >> id % 32 & 1) != 0;
    }
  };
}

std::vector<uint32_t> Both(std::vector<uint32_t> words, Mask mask) {
  if (mask) words.resize(std::min(words.size(), mask->size()));
  for (size_t i = 0; mask && i < words.size(); ++i) words[i] &= (*mask)[i];
  return words;
}

// With any of the other parts of a draw.
void ExpectTheWholeMasksReports(Sampler sampler, Logits logits, Mask mask,
                                const std::vector<uint32_t>& words, Dice& dice) {
  const std::vector<uint32_t> both = Both(words, mask);
  kbt::Draw whole = {.mask = both, .request = {static_cast<Scale>(dice.Below(3)), 5}};
  if (dice.Chance(0.4)) whole.stage = [](auto, std::span<double> z) { std::ranges::reverse(z); };
  size_t asked = 0;
  kbt::Draw lazy = whole;
  lazy.mask = mask;
  lazy.allows = Asking(words, asked);
  Logprobs logprobs[2];
  Distribution kept[2];
  if (dice.Chance(0.7)) std::tie(whole.logprobs, lazy.logprobs) = std::pair(logprobs, logprobs + 1);
  if (dice.Chance(0.5)) std::tie(whole.kept, lazy.kept) = std::pair(kept, kept + 1);
  const absl::StatusOr<Token> wanted = sampler.Peek(logits, whole);
  ASSERT_EQ(sampler.Peek(logits, lazy), wanted);
  if (!wanted.ok()) return;
  EXPECT_EQ(kept[1].ids, kept[0].ids);
  EXPECT_EQ(logprobs[1].rank, logprobs[0].rank);
  EXPECT_THAT(logprobs[1].logprob, ::testing::DoubleNear(logprobs[0].logprob, 2e-6));
  EXPECT_TRUE(std::ranges::equal(logprobs[1].top, logprobs[0].top, {}, &TokenLogprob::id,
                                 &TokenLogprob::id));
  EXPECT_EQ(sampler.Probabilities(logits, lazy)->ids, sampler.Probabilities(logits, whole)->ids);
}

size_t ExpectTheWholeMasksTokens(const Case& c, size_t steps, Dice& dice) {
  const Logits logits = c.row.logits();
  SCOPED_TRACE(ToJson(c.options) + ", size " + std::to_string(logits.size()));
  const std::vector<uint32_t> words = RandomMask(logits.size(), dice);
  Sampler whole = Make(c.options, c.prompt);
  for (size_t step = 0; step < steps; ++step) {
    const Sampler before = whole;
    const absl::StatusOr<Token> wanted = whole.Sample(logits, Both(words, c.mask));
    OnEveryTarget([&] {
      Sampler lazy = before;
      size_t asked = 0;
      EXPECT_EQ(lazy.Sample(logits, {.mask = c.mask, .allows = Asking(words, asked)}), wanted);
      EXPECT_THAT(lazy.output(), ::testing::ElementsAreArray(whole.output()));
    });
    if (!wanted.ok()) return step;
    ExpectTheWholeMasksReports(before, logits, c.mask, words, dice);
  }
  return steps;
}

// Bounds that lie above the logits by random amounts.
class Blurred final : public internal::Refiner {
 public:
  Blurred(Logits logits, Dice& dice) : logits_(logits) {
    const double blur = dice.OneOf({0.0, 0.1, 2.0, 10.0});
    for (size_t i = 0; i < logits.size(); ++i) {
      tight_.push_back(logits[i] + static_cast<float>(dice.Between(0, blur)));
      loose.push_back(logits[i] + static_cast<float>(dice.Between(0, 3 * blur)));
    }
  }
  void Tighten(std::span<const Token> ids, float* bounds) override {
    for (const Token id : ids) *bounds++ = tight_[id];
  }
  void Open(std::span<const Token> ids, float* logits) override {
    for (const Token id : ids) *logits++ = logits_[id];
  }

  Row loose;

 private:
  Logits logits_;
  Row tight_;
};

size_t ExpectTheWholeRowsTokens(const Case& c, size_t steps, Dice& dice) {
  const Logits logits = c.row.logits();
  SCOPED_TRACE(ToJson(c.options) + ", size " + std::to_string(logits.size()));
  Blurred blurred(logits, dice);
  Sampler sampler = Make(c.options, c.prompt);
  for (size_t step = 0; step < steps; ++step) {
    const std::optional<Token> lazy = internal::DrawLazily(
        internal::StateOf(sampler), blurred.loose, c.mask, {.refiner = &blurred});
    const bool may_give_up = NeedsTheWholeRow(sampler, logits, c.mask);
    const absl::StatusOr<Token> wanted = sampler.Sample(logits, c.mask);
    if (lazy || !may_give_up) {
      EXPECT_EQ(lazy.value_or(-1), wanted.value_or(-1)) << wanted.status();
    }
    if (!wanted.ok()) return step;
  }
  return steps;
}

Case SmallCase(uint64_t, Dice& dice) {
  return EditedCase(AwkwardSize(dice), RandomPrefixCuts(dice), dice);
}

Case RealCase(uint64_t seed, Dice& dice) {
  return {InAnyType(RealRows()[seed % RealRows().size()], dice), RandomPrefixCuts(dice)};
}

TEST(LazyMask, GivesTheWholeMasksToken) {
  CheckCases(ExpectTheWholeMasksTokens, 1500, 3, SmallCase);
  CheckCases(ExpectTheWholeMasksTokens, 40, 3, RealCase);
}

TEST(LazyMask, AnyOtherStageWorksToo) {
  CheckCases(ExpectTheWholeMasksTokens, 1000, 3, [](uint64_t, Dice& dice) {
    return EditedCase(AwkwardSize(dice), RandomStages(dice, 0.3), dice);
  });
}

TEST(LazyMask, IsAskedAboutFewTokensUnderAnyStagesAfterTopKOrMinP) {
  const std::vector<uint32_t> every_other(2000, 0x55555555);
  for (const Options& options :
       {Options{.top_k = 40, .xtc_probability = 1}, Options{.min_p = 0.05, .typical_p = 0.9},
        Options{.top_p = 0.7, .min_p = 0.2, .xtc_probability = 1}}) {
    Sampler sampler = Make(options);
    size_t asked = 0;
    for (const Row& row : RealRows())
      ASSERT_THAT(sampler.Sample(row, {.allows = Asking(every_other, asked)}), IsOk());
    EXPECT_LT(asked, 400 * RealRows().size());
  }
}

TEST(LazyMask, IsAskedAboutFewTokens) {
  const std::vector<uint32_t> every_other(2000, 0x55555555);
  Sampler sampler =
      Make({.temperature = 0.8, .top_k = 40, .top_p = 0.95, .min_p = 0.05, .seed = 1});
  size_t asked = 0;
  for (const Row& row : RealRows())
    ASSERT_THAT(sampler.Sample(row, {.allows = Asking(every_other, asked)}), IsOk());
  EXPECT_LT(asked, 40 * RealRows().size());
}

TEST(LazyMask, IsAskedAboutFewTokensBesideLogprobsAndAStage) {
  const std::vector<uint32_t> every_other(2000, 0x55555555);
  size_t asked = 0;
  Logprobs logprobs;
  Distribution kept;
  const LazyMask allows = Asking(every_other, asked);
  for (const Row& row : RealRows()) {
    ASSERT_THAT(Make({.top_p = 0.9, .seed = 1})
                    .Sample(row, {.allows = allows, .request = {.top = 20}, .logprobs = &logprobs}),
                IsOk());
    ASSERT_THAT(Make({.top_k = 40})
                    .Sample(row, {.allows = allows,
                                  .stage = [](auto, auto) {},
                                  .request = {Scale::kFinal},
                                  .logprobs = &logprobs,
                                  .kept = &kept}),
                IsOk());
  }
  EXPECT_LT(asked, 2000 * RealRows().size());
}

TEST(LazyMask, TakesAShortList) {
  const std::vector<uint32_t> words = {1u << 7};
  for (const double typical_p : {1.0, 0.5}) {
    Sampler sampler = Make({.typical_p = typical_p});
    size_t asked = 0;
    EXPECT_EQ(
        *sampler.Peek(Logits::ShortList(Ids{900, 7}, Row{9, 0}), {.allows = Asking(words, asked)}),
        7);
    EXPECT_EQ(asked, 2);
  }
}

TEST(LazyMask, MayThrowOrDrawFromAnotherSampler) {
  Sampler outer = Make({.temperature = 0});
  Sampler inner = outer;
  const LazyMask all = [](auto, std::span<uint8_t> allowed) { std::ranges::fill(allowed, 1); };
  EXPECT_THROW(
      (void)outer.Sample(Row{1, 2}, {.allows = [](auto, auto) { throw std::range_error(""); }}),
      std::range_error);
  EXPECT_TRUE(outer.output().empty());
  const LazyMask drawing = [&](auto ids, auto allowed) {
    EXPECT_EQ(*inner.Peek(Row{5, 1, 1, 1}, {.allows = all}), 0);
    all(ids, allowed);
  };
  EXPECT_EQ(*outer.Sample(Row{1, 2, 3}, {.allows = drawing}), 2);
}

TEST(BoundedRow, GivesTheWholeRowsToken) {
  CheckCases(ExpectTheWholeRowsTokens, 5000, 4, SmallCase);
  CheckCases(ExpectTheWholeRowsTokens, 80, 8, RealCase);
}

TEST(BoundedRow, DecidesCloseCallsAsTheWholeRowDoes) {
  CheckCases(ExpectTheWholeRowsTokens, 400, 1, [](uint64_t seed, Dice& dice) {
    return seed % 2 ? PhotoFinish(dice) : EdgeOfTheNucleus(dice);
  });
}

}  // namespace
}  // namespace kbt::testing
