// A stage of the caller's, and a step in two calls.

#include <algorithm>
#include <numeric>
#include <stdexcept>

#include "sampler/batch.h"
#include "sampler/dialects.h"
#include "sampler/saved.h"
#include "tests/reference/reference.h"
#include "tests/support/testing.h"

namespace kbt::testing {
namespace {

using ::testing::ElementsAre;
using Doubles = std::span<double>;

CustomStage MinP(double p) {
  return [=](auto, Doubles z) {
    const double floor = z[0] + std::log(p);
    for (double& logit : z) logit = logit < floor ? -INFINITY : logit;
  };
}

CustomStage RandomStage(Dice& dice) {
  const auto each = [](auto change) -> CustomStage {
    return [=](std::span<const Token> ids, Doubles z) {
      for (size_t i = 0; i < z.size(); ++i) z[i] = change(ids[i], z[i]);
    };
  };
  return dice.OneOf<CustomStage>(
      {MinP(0.1), [](auto, Doubles z) { std::ranges::reverse(z); },
       each([](Token id, double z) { return id % 3 == 1 ? -INFINITY : z; }),
       each([](Token id, double z) { return id % 3 == 1 ? -1e9 : z; }),
       each([](Token id, double z) { return z / 2 + id % 5; }),
       each([](Token id, double) { return id % 4 * 1.0; })});
}

Case AnyCase(uint64_t seed, Dice& dice) {
  if (seed % 100 == 0)
    return {InAnyType(RealRows()[seed / 100 % 8], dice), RandomStages(dice, 0.2)};
  return EditedCase(AwkwardSize(dice), RandomStages(dice, dice.OneOf({0.1, 0.3})), dice);
}

size_t ExpectTheReferences(const Case& c, size_t steps, Dice& dice) {
  SCOPED_TRACE(ToJson(c.options));
  const CustomStage stage = RandomStage(dice);
  const Logits logits = c.row.logits();
  internal::Reference reference(c.options, c.prompt);
  Sampler sampler = Make(c.options, c.prompt);
  for (size_t step = 0; step < steps; ++step) {
    const auto wanted = reference.Sample(logits, c.mask, stage);
    OnEveryTarget([&] {
      Distribution kept;
      Logprobs logprobs;
      const auto token = sampler.Peek(logits, {.mask = c.mask,
                                               .stage = stage,
                                               .request = {Scale::kFinal},
                                               .logprobs = &logprobs,
                                               .kept = &kept});
      ASSERT_EQ(token.status().code(), wanted.status().code()) << token.status();
      if (!wanted.ok()) return;
      ASSERT_EQ(*token, wanted->token);
      ASSERT_EQ(kept.ids, wanted->kept.ids);
      EXPECT_THAT(kept.probabilities, AreNear(wanted->kept.probabilities, 1e-9));
      EXPECT_NEAR(std::exp(logprobs.logprob), kept.probabilities[logprobs.rank - 1], 1e-6);
      EXPECT_EQ(
          sampler.Score({&logits, 1}, {&*token, 1}, Scale::kFinal, {{c.mask}}, stage)->logprobs[0],
          logprobs.logprob);
    });
    if (!wanted.ok()) return step;
    EXPECT_EQ(sampler.Sample(logits, {.mask = c.mask, .stage = stage}).value_or(-1), wanted->token);
  }
  return steps;
}

TEST(CustomStage, GivesTheReferencesTokensAtAnyPlace) {
  CheckCases(ExpectTheReferences, 1500, 3, AnyCase);
}

TEST(CustomStage, TheLowestFloatIsNoMaskAtATemperatureThatCanDrawIt) {
  const Sampler sampler =
      Make({.temperature = 1e38, .order = {Stage::kCustom, Stage::kTemperature}});
  const CustomStage lower = [](auto, Doubles z) { z[1] = std::numeric_limits<float>::lowest(); };
  EXPECT_EQ(sampler.Probabilities(Row{0, 0}, {.stage = lower})->ids, (Ids{0, 1}));
}

TEST(CustomStage, ThatReturnsItsLogitsChangesNothing) {
  CheckCases(
      [](const Case& c, size_t steps, Dice&) {
        Sampler plain = Make(c.options, c.prompt);
        Sampler staged = plain;
        for (size_t step = 0; step < steps; ++step) {
          const auto token = plain.Sample(c.row.logits(), c.mask);
          EXPECT_EQ(staged.Sample(c.row.logits(), {.mask = c.mask, .stage = [](auto, auto) {}}),
                    token)
              << ToJson(c.options);
        }
        return plain.output().size();
      },
      1500, 4, AnyCase);
}

TEST(CustomStage, AsMinPGivesTheBuiltInOnesTokens) {
  for (Options options :
       {Options{.temperature = 0.8},
        {.temperature = 1.5, .top_k = 40, .top_p = 0.95},
        {.mirostat = 2},
        {.temperature = 2, .order = {Stage::kMinP, Stage::kCustom, Stage::kTemperature}}}) {
    options.seed = 1;
    Sampler own = Make(options);
    options.min_p = 0.05;
    Sampler built_in = Make(options);
    for (size_t i = 0; i < 48; ++i) {
      const Row& row = RealRows()[i % RealRows().size()];
      ASSERT_EQ(own.Sample(row, {.stage = MinP(0.05)}).value(), built_in.Sample(row).value());
    }
  }
}

TEST(CustomStage, SeesWhatTheStagesBeforeItLeft) {
  using Seen = std::pair<Ids, std::vector<double>>;
  const auto seen = [](Options options) {
    Seen seen;
    options.logit_bias = {{0, 4}};
    const CustomStage note = [&](auto ids, auto z) {
      seen = {{ids.begin(), ids.end()}, {z.begin(), z.end()}};
    };
    EXPECT_THAT(Make(options).Sample(Row{0, 2, 6, 2, 9},
                                     {.mask = PackMask(Ids{0, 1, 2, 3}), .stage = note}),
                IsOk());
    return seen;
  };
  using enum Stage;
  EXPECT_EQ(seen({.temperature = 2, .top_k = 3}), Seen({2, 0, 1}, {3, 2, 1}));
  EXPECT_EQ(seen({.temperature = 2, .top_k = 3, .order = {kTopK, kTemperature}}),
            Seen({2, 0, 1}, {3, 2, 1}));
  EXPECT_EQ(seen({.temperature = 2, .top_k = 3, .order = {kCustom, kTemperature, kTopK}}),
            Seen({2, 0, 1, 3}, {6, 4, 2, 2}));
  EXPECT_EQ(seen({.temperature = 0, .top_k = 3}), Seen({2, 0, 1}, {6, 4, 2}));
  EXPECT_EQ(seen({.mirostat = 2, .mirostat_tau = 0}), Seen({2, 0, 1, 3}, {6, 4, 2, 2}));
  const CustomStage negate = [](auto, Doubles z) {
    std::ranges::transform(z, z.begin(), std::negate());
  };
  EXPECT_EQ(Make({.temperature = 0}).Sample(Row{3, 1, 2}, {.stage = negate}).value(), 1);
}

TEST(CustomStage, ThatFailsLeavesTheSamplerAsItWas) {
  Sampler sampler = Make({.seed = 1, .mirostat = 2});
  const Row rows = {9, 0, 0, 9, 0, 0};
  ASSERT_THAT(sampler.Peek(rows), IsOk());
  const std::string before = Save(sampler);
  const auto filling = [](double value) {
    return [=](auto, Doubles z) { std::ranges::fill(z, value); };
  };
  EXPECT_THAT(sampler.Sample(rows, {.stage = filling(NAN)}),
              Fails(kBadLogit, "stage gave token 0 NaN"));
  EXPECT_THAT(sampler.Sample(rows, {.stage = filling(INFINITY)}), Fails(kBadLogit, "+inf"));
  EXPECT_THAT(sampler.Sample(rows, {.stage = filling(-INFINITY)}),
              Fails(kNoCandidate, "dropped every"));
  const CustomStage throws_at_the_second = [calls = 0](auto, auto) mutable {
    if (++calls == 2) throw std::range_error("mine");
  };
  EXPECT_THROW(
      (void)sampler.Verify({rows.data(), 2, 3, DType::kFloat32}, Ids{0}, {}, throws_at_the_second),
      std::range_error);
  EXPECT_EQ(Save(sampler), before);
  EXPECT_THAT(
      sampler.Sample(rows, {.stage = [&](auto, auto) { sampler.SetOptions({}).IgnoreError(); }}),
      IsRefused("changed its own sampler"));
}

TEST(Batch, TakesEveryPartOfADrawAndSkipsANullSampler) {
  std::vector<Sampler> samplers(3, Make({.temperature = 0}));
  const Row row = {3, 2, 1, 0};
  const std::vector<uint32_t> mask = PackMask(Ids{1, 2, 3});
  std::vector<Slot> slots = {
      {.sampler = samplers.data(), .stage = [](auto, auto) { throw std::range_error("mine"); }},
      {},
      {.sampler = &samplers[1],
       .mask = mask,
       .request = LogprobRequest{.top = 1},
       .allows =
           [](auto ids, auto allowed) {
             std::ranges::transform(ids, allowed.begin(), [](Token id) { return id != 1; });
           },
       .stage = [](auto, Doubles z) { z[0] = -INFINITY; },
       .listing = Listing::kByRank},
      {.sampler = &samplers[2], .peeks = true},
      {}};
  ASSERT_THAT(SampleBatch(std::vector<Logits>(5, row), slots), IsOk());
  EXPECT_THAT(slots[0].token, Fails(absl::StatusCode::kInternal, "threw: mine"));
  EXPECT_TRUE(*slots[1].token == -1 && *slots[2].token == 3 && *slots[3].token == 0);
  EXPECT_TRUE(slots[2].logprobs.rank == 4 && slots[2].logprobs.top[0].id == 0 &&
              slots[2].kept.ids == Ids{3});
  EXPECT_TRUE(samplers[0].output().empty() && samplers[1].output().size() == 1 &&
              samplers[2].output().empty());
}

TEST(Draw, BracesStillMeanAMask) {
  Sampler sampler = Make({.temperature = 0});
  const std::vector<uint32_t> words = PackMask(Ids{1, -5, 40});
  EXPECT_THAT(words, ElementsAre(2, 256));
  EXPECT_EQ(sampler.Sample(Row{3, 2}, {}).value(), 0);
  EXPECT_EQ(sampler.Sample(Row{3, 2}, {words}).value(), 1);
}

// The masks are the host's processors. Biases that span the gap of a finite mask are left out,
// since the second call cannot tell those from one.
TEST(Processed, GivesTheTokenOfOneCall) {
  CheckCases(
      [](const Case& c, size_t steps, Dice& dice) {
        SCOPED_TRACE(ToJson(c.options));
        const Logits logits = c.row.logits();
        Sampler one = Make(c.options, c.prompt);
        Sampler two = one;
        for (size_t step = 0; step < steps; ++step) {
          Row processed(logits.size());
          EXPECT_THAT(two.Process(logits, processed), IsOk());
          for (Token id = 0; id < std::ssize(processed); ++id) {
            if (!Allows(c.mask, id))
              processed[id] = dice.Chance(0.5) ? -kInf : processed[id] - kInf;
          }
          EXPECT_EQ(two.Sample(logits, {.processed = processed}).value_or(-1),
                    one.Sample(logits, c.mask).value_or(-1));
        }
        return one.output().size();
      },
      3000, 6,
      [](uint64_t, Dice& dice) {
        const size_t size = dice.OneOf<size_t>({3, 8, 300});
        const Row row = MakeRow(dice.OneOf({Shape::kReal, Shape::kFlat, Shape::kTied}), size, dice);
        const Ids favourites = Favourites(row, size, dice);
        Case c = {InAnyType(row, dice), RandomStages(dice, 0.1), RandomText(favourites, 20, dice)};
        AddRandomEdits(c.options, favourites, dice);
        const auto is_far = [](const auto& entry) {
          return std::isfinite(entry.bias) && std::abs(entry.bias) > 100;
        };
        std::erase_if(c.options.logit_bias, is_far);
        std::erase_if(c.options.sequence_bias, is_far);
        c.options.dry_base = 1;
        if (dice.Chance(0.6)) c.mask = PackMask(RandomText(favourites, 3, dice));
        return c;
      });
}

TEST(Processed, MayLiftARequestsBanButNotTheHosts) {
  Sampler sampler = Make(
      ReadRequest(
          R"({"temperature": 0, "banned_sequences": [[0]], "min_new_tokens": 5, "eos_token_ids": [3]})",
          Dialect::kKbt, nullptr, R"({"logit_bias": {"1": -100, "2": 1}})")
          .value()
          .options);
  const Row row = {1, 2, 3, 4};
  Row processed(4);
  ASSERT_THAT(sampler.Process(row, processed), IsOk());
  EXPECT_THAT(processed, ElementsAre(-kInf, -kInf, 4, 4 - 1e5f));
  Logprobs raw;
  EXPECT_EQ(sampler.Peek(row, {.processed = Row{8, 9, 7.5, 4 - 1e5f}, .logprobs = &raw}).value(),
            0);
  EXPECT_EQ(raw.rank, 4);
  // The least length yields to a finite mask too, and not to a shift of the whole row.
  EXPECT_EQ(sampler.Peek(row, {.processed = Row{-1e4, -1e4, -1e4, 4 - 1e5f}}).value(), 3);
  EXPECT_EQ(sampler.Peek(row, {.processed = Row{-kInf, -kInf, 4 - 1e4f, 5 - 11e4f}}).value(), 2);
  EXPECT_THAT(sampler.Peek(row, {.processed = Row{1, 2}}), IsRefused("the processed one 2"));
}

TEST(Checkpoint, RestoresTheOutputAndThePeekedDraw) {
  const Row& row = RealRows()[3];
  Sampler sampler = Make({.seed = 1, .mirostat = 2}, {5});
  Draw(sampler, row, 3);
  ASSERT_THAT(sampler.Peek(row), IsOk());
  const std::string before = Save(sampler);
  const Checkpoint checkpoint = sampler.checkpoint();
  Draw(sampler, row, 4);
  ASSERT_THAT(sampler.Restore(checkpoint), IsOk());
  EXPECT_EQ(Save(sampler), before);
  ASSERT_THAT(sampler.Rewind(1), IsOk());
  EXPECT_THAT(sampler.Restore(checkpoint), IsRefused("no longer"));
  ASSERT_THAT(sampler.Push(7), IsOk());
  EXPECT_THAT(sampler.Restore(checkpoint), IsRefused("no longer"));
}

TEST(Discard, DrawsAsABranchUntilTheNextReset) {
  const Row flat(1000, 0);
  Sampler sampler = Make({.seed = 1});
  Sampler branch = sampler;
  const Token first = sampler.Peek(flat).value();
  for (int i = 0; i < 3; ++i) {
    sampler.Discard();
    branch = branch.Branch(0);
    EXPECT_EQ(sampler.Peek(flat).value(), branch.Peek(flat).value());
  }
  EXPECT_NE(sampler.Peek(flat).value(), first);
  sampler.Reset();
  EXPECT_EQ(sampler.Peek(flat).value(), first);
}

}  // namespace
}  // namespace kbt::testing
