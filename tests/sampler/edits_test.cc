// Edits and rarer stages, worked by hand. The reference is held to the same answers through
// reference_test.

#include "tests/support/testing.h"

namespace kbt::testing {
namespace {

using ::testing::ElementsAre;

// What the edits add to each logit of a row of zeros. The last token is never edited.
std::vector<double> Shifts(const Options& options, const Ids& prompt, const Ids& output = {}) {
  Sampler sampler = Make(options, prompt);
  for (const Token token : output) EXPECT_THAT(sampler.Push(token), IsOk());
  Logprobs logprobs;
  EXPECT_THAT(sampler.Peek(Row(6, 0), {},
                           {.scale = Scale::kTempered, .named = Ids{0, 1, 2, 3, 4, 5}}, logprobs),
              IsOk());
  std::vector<double> shifts(5);
  for (size_t id = 0; id < 5; ++id)
    shifts[id] = logprobs.named[id].logprob - logprobs.named[5].logprob;
  return shifts;
}

auto Are(const std::vector<double>& shifts) { return AreNear(shifts, 1e-6); }

Ids Kept(const Options& options, const Row& weights) {
  return Make(options).Probabilities(LogOf(weights)).value().ids;
}

TEST(Edits, RunInOrder) {
  // Token 0: (0 + 4) / 2 - 0.5 * 2 - 0.25. Token 1: (0 - 4) * 2 - 0.5 - 0.25.
  const Options options = {.logit_bias = {{0, 4}, {1, -4}},
                           .repetition_penalty = 2,
                           .frequency_penalty = 0.5,
                           .presence_penalty = 0.25};
  EXPECT_THAT(Shifts(options, {}, {0, 1, 0}), Are({0.75, -8.75, 0, 0, 0}));
}

TEST(Edits, WindowsAndScopes) {
  EXPECT_THAT(Shifts({.frequency_penalty = 1}, {0, 1}, {2, 2}), Are({0, 0, -2, 0, 0}));
  EXPECT_THAT(Shifts({.frequency_penalty = 1, .frequency_window = 3}, {0, 1}, {2, 2}),
              Are({0, 0, -2, 0, 0}));
  EXPECT_THAT(Shifts({.frequency_penalty = 1, .frequency_window = 3, .frequency_sees_prompt = true},
                     {0, 1}, {2, 2}),
              Are({0, -1, -2, 0, 0}));
  EXPECT_THAT(Shifts({.presence_penalty = 1, .presence_window = 0}, {}, {2}), Are({0, 0, 0, 0, 0}));
}

TEST(Edits, DryGrowsWithTheRepeat) {
  const Ids text = {0, 1, 2, 3, 1, 2, 4, 0, 1, 2};  // 3 would prolong "0 1 2", and 4 "1 2".
  Options options = {.dry_multiplier = 2, .dry_base = 3};
  EXPECT_THAT(Shifts(options, text), Are({0, 0, 0, -6, -2}));
  options.dry_sequence_breakers = {{4, 0}};
  EXPECT_THAT(Shifts(options, text), Are({0, 0, 0, -2, -2}));
  options.dry_sequence_breakers = {{4}};
  EXPECT_THAT(Shifts(options, text), Are({0, 0, 0, -6, 0}));
  options.dry_sequence_breakers = {{1}};
  EXPECT_THAT(Shifts(options, text), Are({0, 0, 0, 0, 0}));
}

TEST(Edits, Bans) {
  EXPECT_THAT(Shifts({.no_repeat_ngram_size = 3}, {0, 1, 2, 3, 1, 4}, {0, 1}),
              Are({0, 0, -kInf, 0, 0}));
  EXPECT_THAT(Shifts({.banned_sequences = {{0, 1, 2}, {3}, {0, 4}}}, {0}, {1}),
              Are({0, 0, -kInf, -kInf, 0}));
  EXPECT_THAT(
      Shifts({.banned_sequences = {{0, 1, 2}}, .banned_sequences_see_prompt = false}, {0}, {1}),
      Are({0, 0, 0, 0, 0}));
  EXPECT_THAT(Shifts({.sequence_bias = {{{1, 2}, 3}, {{0, 3}, 1}}}, {1}), Are({0, 0, 3, 0, 0}));
  EXPECT_THAT(Shifts({.banned_first_token_ids = {1}}, {0}), Are({0, -kInf, 0, 0, 0}));
  EXPECT_THAT(Shifts({.banned_first_token_ids = {1}}, {}, {0}), Are({0, 0, 0, 0, 0}));
}

TEST(Edits, EndOfTextWaitsForTheLeastLength) {
  const Row row = {9, 1};
  Sampler by_output = Make({.temperature = 0, .eos_token_ids = {0}, .min_new_tokens = 2}, {1});
  EXPECT_THAT(Draw(by_output, row, 3), ElementsAre(1, 1, 0));
  Sampler by_total = Make({.temperature = 0, .eos_token_ids = {0}, .min_length = 2}, {1});
  EXPECT_THAT(Draw(by_total, row, 3), ElementsAre(1, 0, 0));
}

TEST(Stages, TiesAndFloors) {
  EXPECT_THAT(Kept({.mirostat = 1, .mirostat_tau = 1}, {1, 1, 1, 1, 1}), ElementsAre(0));
  EXPECT_THAT(Kept({.top_k = 2, .top_k_keeps_ties = true}, {5, 4, 3, 4}), ElementsAre(0, 1, 3));
  EXPECT_THAT(Kept({.top_p = 0.1, .min_keep = 3}, {4, 3, 2, 1}), ElementsAre(0, 1, 2));
  EXPECT_THAT(Kept({.top_k = 2, .min_keep = 3}, {4, 3, 2, 1}), ElementsAre(0, 1));
  EXPECT_THAT(Kept({.epsilon_cutoff = 0.9}, {4, 1, 4}), ElementsAre(0, 2));
  EXPECT_THAT(Kept({.min_keep = 3, .xtc_probability = 1, .xtc_threshold = 0.25}, {4, 3, 2, 1}),
              ElementsAre(1, 2, 3));
  EXPECT_THAT(Kept({.min_keep = 4, .xtc_probability = 1, .xtc_threshold = 0.25}, {4, 3, 2, 1}),
              ElementsAre(0, 1, 2, 3));
}

TEST(Stages, MirostatHoldsTheMeanSurprise) {
  Row zipf(5000);
  for (size_t i = 0; i < zipf.size(); ++i) zipf[i] = -1.1f * std::log(static_cast<float>(i + 1));
  for (const int64_t version : {1, 2}) {
    Sampler sampler = Make({.seed = 1, .mirostat = version, .mirostat_tau = 3});
    Logprobs logprobs;
    double bits = 0;
    for (int i = 0; i < 3000; ++i) {
      ASSERT_THAT(sampler.Sample(zipf, {}, {.scale = Scale::kFinal}, logprobs), IsOk());
      bits -= logprobs.logprob / std::log(2);
    }
    EXPECT_NEAR(bits / 3000, 3, 0.02);
  }
}

}  // namespace
}  // namespace kbt::testing
