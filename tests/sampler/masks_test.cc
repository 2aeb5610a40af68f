// Masks that are numbers, and the rules that yield to a mask. reference_test has random cases.

#include <numeric>

#include "tests/support/testing.h"

namespace kbt::testing {
namespace {

using ::testing::ElementsAre;

Row ThreeAmong(float masked, float shift = 0) {
  Row row(50'000, masked + shift);
  row[5] = row[700] = 1 + shift;
  row[49'000] = shift;
  return row;
}

TEST(Mask, WithAWordForEachTokenIsRefused) {
  Sampler sampler = Make({.temperature = 0, .vocab_size = 1000});
  const Row padded(1024, 0);
  std::vector<uint32_t> words(1000);
  words[10] = words[20] = 1;
  const auto is_refused = IsRefused("with a bit for each token");
  EXPECT_THAT(sampler.Peek(padded, words), is_refused);
  EXPECT_THAT(sampler.Peek(Logits::ShortList(Ids{10, 320}, Row{1, 2}), words), is_refused);
  const LazyMask all = [](auto, std::span<uint8_t> allowed) { std::ranges::fill(allowed, 1); };
  EXPECT_THAT(sampler.Peek(padded, {.mask = words, .allows = all}), is_refused);

  // The same words are a packed mask when they are as few as one, or when another bit is set.
  EXPECT_EQ(sampler.Peek(padded, std::span(words).first(32)).value(), 320);
  words[0] = 0b100;
  EXPECT_EQ(sampler.Peek(padded, words).value(), 2);
}

TEST(FiniteMask, IsMinusInfinityToEveryStageWithNoOptionSet) {
  for (const Options& options :
       {Options{.seed = 1, .adaptive_target = 0.3}, Options{.seed = 1, .target_entropy = 3},
        Options{.seed = 1, .top_n_sigma = 1}, Options{.seed = 1, .dynatemp_range = 0.9},
        Options{.seed = 1, .xtc_probability = 1, .xtc_threshold = 0},
        Options{.seed = 1, .mirostat = 1}, Options{.top_k = 10, .seed = 1}}) {
    Sampler exact = Make(options);
    const Distribution kept = exact.Probabilities(ThreeAmong(-kInf)).value();
    const Ids text = Draw(exact, ThreeAmong(-kInf), 20);
    for (const float masked : {-5000.0f, -9984.0f, -1e9f, -3.4e38f}) {
      for (const float shift : {0.0f, -20'000.0f, 20'000.0f}) {
        Sampler sampler = Make(options);
        EXPECT_EQ(sampler.Probabilities(ThreeAmong(masked, shift))->ids, kept.ids);
        EXPECT_EQ(Draw(sampler, ThreeAmong(masked, shift), 20), text);
      }
    }
  }
}

TEST(FiniteMask, LiesFiveThousandUnderTheBestAndHasNoWeight) {
  const Row row = {0, -4999.5, -5000, -8000};
  EXPECT_THAT(Make({}).Probabilities(row)->ids, ElementsAre(0, 1));
  EXPECT_THAT(Make({.temperature = 10}).Probabilities(row)->ids, ElementsAre(0, 1, 2));
  EXPECT_EQ(Make({}).Explain(row)->note,
            "2 logits lie 5,000 or more under the best, which counts as a mask.");
}

TEST(FiniteMask, IsMeasuredFromTheBestLogitAfterBansAndBiases) {
  const uint32_t last_two[] = {0b110};
  for (const float first : {5000.0f, 6000.0f, 1e9f}) {
    const Row row = {first, 0.5, -0.5};
    const Distribution masked = Make({}).Probabilities(row, last_two).value();
    EXPECT_THAT(masked.ids, ElementsAre(1, 2));
    for (const Options& options :
         {Options{.allowed_token_ids = Ids{1, 2}}, Options{.banned_sequences = {{0}}},
          Options{.eos_token_ids = {0}, .min_new_tokens = 1}, Options{.logit_bias = {{0, -3e9}}}})
      EXPECT_EQ(Make(options).Probabilities(row)->probabilities, masked.probabilities);
  }
  EXPECT_EQ(Make({.temperature = 0, .logit_bias = {{1, 1e4}}}).Sample(Row{0, -6000}).value(), 1);
  for (Options options : {Options{.adaptive_target = 0.1}, Options{.top_n_sigma = 3}}) {
    options.logit_bias = {{1, -1e9}};
    EXPECT_THAT(Make(options).Probabilities(Row{0, 0, 0})->ids, ElementsAre(0, 2));
  }
}

TEST(FiniteMask, ThatIsAllThatIsLeftIsNoCandidate) {
  const Row row = {1, 2, -1e9f, -1e9f};
  const uint32_t last_two[] = {0b1100};
  const LazyMask lazy = [](auto ids, auto allowed) {
    for (size_t i = 0; i < ids.size(); ++i) allowed[i] = ids[i] >= 2;
  };
  const auto fails = Fails(kNoCandidate, "");
  EXPECT_THAT(Make({}).Sample(row, last_two), fails);
  EXPECT_THAT(Make({}).Sample(row, {.allows = lazy}), fails);
  EXPECT_THAT(Make({}).Sample(Row(4), {.mask = last_two, .processed = row}), fails);
  EXPECT_THAT(Make({.allowed_token_ids = Ids{2}}).Sample(row), fails);
  EXPECT_THAT(Make({.logit_bias = {{0, -1e9}}}).Sample(Row{0}), fails);
  for (const float masked : {-9984.0f, -1e9f, -3.4e38f})
    EXPECT_THAT(Make({}).Sample(Row{masked, masked, -kInf}), fails);
  const Options closing = {.reasoning_budget = 0, .reasoning_start = {0}, .reasoning_end = {2}};
  EXPECT_THAT(Make(closing, {0}).Sample(row), Fails(kNoCandidate, "forces token 2"));

  EXPECT_EQ(Make({.temperature = 0}).Sample(Row{-1e6f, -1e6f + 8}).value(), 1);
  EXPECT_THAT(Make({.temperature = 2}).Sample(Row{-1e4f, -1e4f}), IsOk());
}

TEST(FiniteMask, IsNeitherMadeNorLiftedByAPenalty) {
  Row row(200, -1e9f);
  row[0] = row[1] = row[199] = 0;
  Ids seen(199);  // Enough for a batch of edits.
  std::iota(seen.begin(), seen.end(), 0);
  for (const double penalty : {1e6, -2e9}) {
    const Options options = {.presence_penalty = penalty, .presence_sees_prompt = true};
    const Row edited = Make(options, seen).Explain(row)->logits;
    EXPECT_EQ(std::ranges::count(edited, -kInf), 197);
  }
  Sampler sampler = Make({.presence_penalty = 1e6, .presence_sees_prompt = true}, {0});
  const uint32_t first[] = {1};
  EXPECT_EQ(sampler.Peek(Row{0, 0}, first).value(), 0);
  EXPECT_EQ(sampler.Peek(Row{0, 0}, {.mask = first, .processed = Row{-1e6, 0}}).value(), 0);
}

TEST(FiniteMask, IsAnEnergyToExplainIfNoOtherLevelIsLeft) {
  const Row row = {0, -6000};
  EXPECT_EQ(Make({}).Explain(row)->logits, row);
  EXPECT_THAT(Make({.target_entropy = 0.5}).Probabilities(row)->ids, ElementsAre(0));
}

TEST(FiniteMask, KeepsItsRawLogprob) {
  Logprobs logprobs;
  const Ids named = {1};
  ASSERT_THAT(Make({}).Sample(Row{0, -1e9f}, std::nullopt, {.named = named}, logprobs), IsOk());
  EXPECT_EQ(logprobs.named[0].logprob, -1e9);
}

// By a bitmask, a lazy mask, -inf and a number.
void ExpectText(const Options& options, const Ids& needed) {
  Sampler samplers[] = {Make(options), Make(options), Make(options), Make(options)};
  for (const Token token : needed) {
    const uint32_t words[] = {1u << token};
    const LazyMask lazy = [&](auto ids, auto allowed) {
      for (size_t i = 0; i < ids.size(); ++i) allowed[i] = ids[i] == token;
    };
    EXPECT_EQ(samplers[0].Sample(Row(4), words).value_or(-1), token);
    EXPECT_EQ(samplers[1].Sample(Row(4), {.allows = lazy}).value_or(-1), token);
    for (const auto& [i, masked] : {std::pair(2, -kInf), {3, -1e9f}}) {
      Row row(4, masked);
      row[token] = 0;
      EXPECT_EQ(samplers[i].Sample(row).value_or(-1), token);
    }
  }
}

TEST(SoftRules, YieldToAMask) {
  ExpectText({.eos_token_ids = {3}, .min_new_tokens = 20}, {1, 2, 3});
  ExpectText({.eos_token_ids = {3}, .min_length = 20}, {3});
  ExpectText({.no_repeat_ngram_size = 3}, {1, 1, 1, 1});
  ExpectText({.no_repeat_ngram_size = 1, .eos_token_ids = {3}, .min_new_tokens = 9}, {3, 3});
}

TEST(SoftRules, TheNgramsYieldFirstAndANamedBanNever) {
  Options options = {.no_repeat_ngram_size = 1, .eos_token_ids = {1}, .min_new_tokens = 5};
  EXPECT_THAT(Make(options, {0}).Probabilities(Row{0, 9})->ids, ElementsAre(0));
  options.banned_sequences = {{0}};
  EXPECT_THAT(Make(options, {0}).Probabilities(Row{0, 9})->ids, ElementsAre(1));
  options.logit_bias = {{1, -kInf}};
  EXPECT_THAT(Make(options, {0}).Sample(Row{0, 9}), Fails(kNoCandidate, ""));
}

}  // namespace
}  // namespace kbt::testing
