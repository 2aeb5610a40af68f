// The reasoning budget, worked by hand. reference_test holds the fast path to the reference.

#include "sampler/dialects.h"
#include "sampler/saved.h"
#include "tests/support/testing.h"

namespace kbt::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

const Row kRow = {9, 0, 0, 0, 0, 0};  // Left alone, the model writes 0 for ever.

Options Thinking(int64_t budget) {
  return {.temperature = 0,
          .reasoning_budget = budget,
          .reasoning_start = {1, 2},
          .reasoning_end = {3, 4}};
}

Ids After(const Options& options, const Ids& prompt, size_t count) {
  Sampler sampler = Make(options, prompt);
  return Draw(sampler, kRow, count);
}

TEST(Budget, CountsFromTheLatestStart) {
  EXPECT_THAT(After(Thinking(2), {1, 2}, 5), ElementsAre(0, 0, 3, 4, 0));
  EXPECT_THAT(After(Thinking(2), {1, 2, 5}, 4), ElementsAre(0, 3, 4, 0));
  EXPECT_THAT(After(Thinking(2), {1, 2, 5, 5, 5}, 3), ElementsAre(3, 4, 0));
  EXPECT_THAT(After(Thinking(2), {1, 2, 5, 1, 2}, 3), ElementsAre(0, 0, 3));
  EXPECT_THAT(After(Thinking(2), {1, 2, 3, 4, 5, 1, 2}, 3), ElementsAre(0, 0, 3));
  EXPECT_THAT(After(Thinking(0), {1, 2}, 3), ElementsAre(3, 4, 0));
}

TEST(Budget, DoesNothingOutsideABlockOrWhenUnlimited) {
  for (const Ids& prompt : {Ids{}, Ids{1}, Ids{2, 1}, Ids{1, 2, 3, 4}})
    EXPECT_THAT(After(Thinking(0), prompt, 2), ElementsAre(0, 0));
  EXPECT_THAT(After(Thinking(-1), {1, 2}, 2), ElementsAre(0, 0));
}

TEST(Budget, ContinuesAPartlyWrittenEndAndPutsItsMessageFirst) {
  EXPECT_THAT(After(Thinking(2), {1, 2, 5, 3}, 2), ElementsAre(4, 0));
  Options options = Thinking(1);
  options.reasoning_message = {5, 5};
  EXPECT_THAT(After(options, {1, 2}, 6), ElementsAre(0, 5, 5, 3, 4, 0));
  EXPECT_THAT(After(options, {1, 2, 3, 4}, 2), ElementsAre(0, 0));
}

TEST(Budget, OverridesBansButNotAMask) {
  Options options = Thinking(0);
  options.allowed_token_ids = Ids{0};
  options.banned_sequences = {{3}};
  EXPECT_THAT(After(options, {1, 2}, 3), ElementsAre(3, 4, 0));
  const uint32_t only_zero[] = {1};
  EXPECT_THAT(Make(options, {1, 2}).Sample(kRow, only_zero),
              Fails(kNoCandidate, "reasoning_budget forces token 3"));
}

TEST(Budget, SurvivesRewindForkSaveAndSpeculation) {
  Sampler sampler = Make(Thinking(1), {1, 2});
  ASSERT_THAT(Draw(sampler, kRow, 4), ElementsAre(0, 3, 4, 0));
  ASSERT_THAT(sampler.Rewind(2), IsOk());
  for (Sampler copy : {sampler.Branch(1), Load(Save(sampler)).value()})
    EXPECT_THAT(Draw(copy, kRow, 2), ElementsAre(4, 0));
  EXPECT_THAT(Save(sampler), HasSubstr(R"("version":3})"));
  ASSERT_THAT(sampler.Rewind(2), IsOk());
  const LogitMatrix rows(kRow.data(), 4, kRow.size(), DType::kFloat32, 0);
  EXPECT_THAT(sampler.Verify(rows, Ids{0, 0, 0}).value(), ElementsAre(0, 3));
}

TEST(Budget, RefusesWhatCannotWork) {
  EXPECT_THAT(Validate({.reasoning_budget = 1, .reasoning_start = {1}}),
              IsRefused("needs reasoning_end"));
  EXPECT_THAT(Validate({.reasoning_budget = 1, .reasoning_end = {1}}),
              IsRefused("needs reasoning_start"));
  EXPECT_THAT(Validate({.reasoning_budget = 1, .reasoning_start = {1}, .reasoning_end = {1}}),
              IsRefused("must differ"));
  EXPECT_THAT(Validate({.reasoning_budget = 1, .reasoning_start = Ids(257), .reasoning_end = {1}}),
              IsRefused("at most 256"));
  EXPECT_THAT(Validate(Thinking(-2)), IsRefused("reasoning_budget"));
  EXPECT_THAT(Make(Thinking(5)).Sample(Row{0, 0}), IsRefused("reasoning_end"));
}

TEST(Budget, ComesFromBothEnginesRequests) {
  const Options vllm = ReadRequest(R"({"thinking_token_budget": 7})", Dialect::kVllm, nullptr,
                                   R"({"kbt": {"reasoning_start": [1], "reasoning_end": [2]}})")
                           .value()
                           .options;
  EXPECT_EQ(vllm.reasoning_budget, 7);
  EXPECT_EQ(MergeRequest(vllm, R"({"thinking_token_budget": -1})", Dialect::kVllm)
                .value()
                .options.reasoning_budget,
            -1);

  const Vocabulary words = {.texts = {"\n", "<think>", "</think>", "Enough."}};
  const auto read = [&](const std::string& keys) {
    return ReadOptions(R"({"reasoning_budget_start_tag": "<think>", )" + keys + "}",
                       Dialect::kLlamaCpp, &words);
  };
  const Options llama = read(R"("reasoning_budget_tokens": 3, "reasoning_budget_message": "Enough.",
                                "reasoning_budget_end_tag": "\n</think>\n")")
                            .value();
  EXPECT_EQ(llama.reasoning_budget, 3);
  EXPECT_THAT(llama.reasoning_start, ElementsAre(1));
  EXPECT_THAT(llama.reasoning_end, ElementsAre(0, 2, 0));
  EXPECT_THAT(llama.reasoning_message, ElementsAre(3));
  EXPECT_THAT(read(R"("thinking_budget_tokens": 0, "reasoning_budget_end_tags": ["</think>"])")
                  .value()
                  .reasoning_end,
              ElementsAre(2));
  EXPECT_THAT(read(R"("thinking_budget_tokens": 0, "reasoning_budget_end_tags": ["a", "b"])"),
              IsRefused("one end tag"));
  EXPECT_THAT(read(R"("reasoning_budget_tokens": -1)").value().reasoning_start, ElementsAre());
}

}  // namespace
}  // namespace kbt::testing
