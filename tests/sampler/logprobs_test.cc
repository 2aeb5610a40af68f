#include <algorithm>

#include "sampler/dialects.h"
#include "tests/reference/reference.h"
#include "tests/support/cases.h"
#include "tests/support/testing.h"

namespace kbt::testing {
namespace {

using internal::Reference;

void ExpectLogprob(TokenLogprob got, Token id, const Distribution& scale) {
  EXPECT_EQ(got.id, id);
  const size_t rank = std::ranges::find(scale.ids, id) - scale.ids.begin();
  if (rank == scale.ids.size()) {
    EXPECT_EQ(got.logprob, -kInf);
  } else if (scale.probabilities[rank] == 0) {
    EXPECT_LT(got.logprob, -700);
  } else {
    EXPECT_NEAR(got.logprob, std::log(scale.probabilities[rank]), 1e-6);
  }
}

// The softmax of all that is not -inf, by rank. The reference would take the lowest for masks.
Distribution Whole(Logits row, double temperature) {
  Distribution all;
  for (Token id = 0; id < static_cast<Token>(row.size()); ++id) {
    if (row[id] != -kInf) all.ids.push_back(id);
  }
  std::ranges::stable_sort(all.ids, std::greater(), [&](Token id) { return row[id]; });
  if (temperature == 0) return {{all.ids[0]}, {1}};
  long double z = 0;
  for (const Token id : all.ids)
    z += all.probabilities.emplace_back(
        internal::Weight(internal::Level(row[id], row[all.ids[0]], temperature)));
  for (double& p : all.probabilities) p = static_cast<double>(p / z);
  return all;
}

TEST(Logprobs, EachScaleMatchesTheReferenceAndLeavesTheTokenAlone) {
  int checked = 0;
  for (uint64_t seed = 0; seed < 400 && !HasFailure(); ++seed) {
    Dice dice(seed);
    const TypedRow typed(MakeRow(static_cast<Shape>(seed % kShapes), 1 + dice.Below(1500), dice),
                         static_cast<DType>(dice.Below(3)));
    const Logits row = typed.logits();
    const Ids favourites = Favourites(row, row.size(), dice);
    Options options = RandomStages(dice, 0.2);
    if (dice.Chance(0.5)) AddRandomEdits(options, favourites, dice);
    const Ids prompt = RandomText(favourites, 10, dice);
    const std::vector<uint32_t> words = RandomMask(row.size(), dice);
    const Mask mask = dice.Chance(0.3) ? Mask(words) : std::nullopt;
    SCOPED_TRACE(ToJson(options));

    const Row edited = Reference(options, prompt).Edit(row, mask);
    const auto step = Reference(options, prompt).Sample(row, mask);
    if (!step.ok()) continue;
    const std::pair<Scale, Distribution> scales[] = {
        {Scale::kRaw, Whole(row, 1)},
        {Scale::kTempered, Whole(edited, step->temperature)},
        {Scale::kFinal, step->kept},
    };
    const Ids by_logit = Whole(edited, 1).ids;
    const size_t top = dice.OneOf<size_t>({0, 1, 5, 20, 2000});
    OnEveryTarget([&] {
      for (const auto& [scale, wanted] : scales) {
        Logprobs got;
        ASSERT_EQ(Make(options, prompt).Sample(row, mask, {scale, top, favourites}, got).value(),
                  step->token);
        ExpectLogprob({got.token, got.logprob}, step->token, wanted);
        // At T = 0 the tempered scale has one token, and ranks go by the row.
        const Ids& ranked = scale == Scale::kTempered ? by_logit : wanted.ids;
        EXPECT_EQ(got.rank, std::ranges::find(ranked, step->token) - ranked.begin() + 1);
        ASSERT_EQ(got.top.size(), std::min(top, wanted.ids.size()));
        for (size_t i = 0; i < got.top.size(); i += 1 + i / 20)
          ExpectLogprob(got.top[i], wanted.ids[i], wanted);
        ASSERT_EQ(got.named.size(), favourites.size());
        for (size_t i = 0; i < favourites.size(); ++i)
          ExpectLogprob(got.named[i], favourites[i], wanted);
        ++checked;
      }
    });
  }
  EXPECT_GT(checked, 900);
}

TEST(Logprobs, ANearCertainTokenKeepsItsDigits) {
  Logprobs got;
  ASSERT_THAT(Make({}).Sample(Row{0, 60}, {}, {}, got), IsOk());
  EXPECT_NEAR(got.logprob / -std::exp(-60), 1, 1e-12);
}

TEST(Logprobs, TheRawScaleReadsMaskedTokensButNotPadding) {
  const Row row = {0, 0, NAN};
  Logprobs got;
  EXPECT_THAT(Make({.allowed_token_ids = Ids{0}}).Sample(row, {}, {}, got),
              Fails(kBadLogit, "raw logprobs"));
  ASSERT_THAT(Make({.vocab_size = 2, .allowed_token_ids = Ids{0}}).Sample(row, {}, {}, got),
              IsOk());
  EXPECT_DOUBLE_EQ(got.logprob, std::log(0.5));
}

}  // namespace
}  // namespace kbt::testing
