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

TEST(Budget, CountsFromThePromptsLatestStart) {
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

TEST(Budget, AStartInsideABlockDoesNotRenewIt) {
  Sampler sampler = Make(Thinking(6), {1, 2});
  for (const Token token : {0, 0, 1, 2, 0, 0}) ASSERT_THAT(sampler.Push(token), IsOk());
  EXPECT_THAT(Draw(sampler, kRow, 3), ElementsAre(3, 4, 0));
  for (const Token token : {1, 2, 0, 0, 0, 0, 0}) ASSERT_THAT(sampler.Push(token), IsOk());
  EXPECT_THAT(Draw(sampler, kRow, 2), ElementsAre(0, 3));  // A new block has the budget anew.
}

TEST(Budget, AnEarlierTurnsBlockEndedWithThatTurn) {
  Options options = Thinking(0);
  options.eos_token_ids = {5};
  EXPECT_THAT(After(options, {1, 2, 0, 5, 0}, 2), ElementsAre(0, 0));
  EXPECT_THAT(After(options, {1, 2, 0, 5, 1, 2}, 2), ElementsAre(3, 4));
}

// As llama-server reads a request for Qwen3.5. The model writes 0 unless it is given tokens.
class Qwen : public ::testing::Test {
 protected:
  enum : uint8_t { kA, kLine, kThink, kEnd, kCall, kEuroStart, kEuroEnd, kTurnEnd, kCount };

  Sampler Start(int budget, const Ids& prompt, const std::string& more = "") {
    const std::string request = R"({"temperature": 0, "reasoning_budget_start_tag": "<think>",
        "reasoning_budget_end_tags": ["\n</think>", "</think>", "<tool_call>"], )" +
                                more + R"("reasoning_budget_tokens": )" + std::to_string(budget) +
                                "}";
    return Make(ReadOptions(request, Dialect::kLlamaCpp, &words_).value(), prompt);
  }

  // It also gets there by a save, and by a rewind.
  static Ids Next(Sampler sampler, const Ids& given, size_t count) {
    const Row row = {9, 0, 0, 0, 0, 0, 0, 0};
    for (const Token token : given) EXPECT_THAT(sampler.Push(token), IsOk());
    Sampler loaded = Load(Save(sampler)).value();
    const Ids text = Draw(sampler, row, count);
    EXPECT_THAT(sampler.Rewind(count), IsOk());
    EXPECT_EQ(Draw(sampler, row, count), text);
    EXPECT_EQ(Draw(loaded, row, count), text);
    return text;
  }

  const Vocabulary words_ = {
      .texts = {"a", "\n", "<think>", "</think>", "<tool_call>", "\xE2\x82", "\xAC", "<|im_end|>"},
      .end_of_generation = {kTurnEnd}};
};

TEST_F(Qwen, AnyEndClosesTheBlockAndTheFirstIsForced) {
  EXPECT_THAT(Next(Start(2, {kThink}), {}, 5), ElementsAre(kA, kA, kLine, kEnd, kA));
  for (const Token end : {kEnd, kCall})
    EXPECT_THAT(Next(Start(2, {kThink}), {end}, 3), ElementsAre(kA, kA, kA));
}

TEST_F(Qwen, OnlyTheCurrentTurnCounts) {
  const auto opening = [](const char* text) {
    return std::string(R"("generation_prompt": ")") + text + "\", ";
  };
  const Ids quoting = {kThink, kA, kA, kA};
  EXPECT_THAT(Next(Start(2, quoting, opening("assistant\\n")), {}, 3), ElementsAre(kA, kA, kA));
  EXPECT_THAT(Next(Start(2, quoting, opening("assistant\\n")), {kThink}, 3),
              ElementsAre(kA, kA, kLine));
  EXPECT_THAT(Next(Start(2, quoting, opening("assistant<think>\\n")), {}, 2),
              ElementsAre(kA, kLine));
  EXPECT_THAT(Next(Start(0, quoting, opening("<think>\\n</think>")), {}, 2), ElementsAre(kA, kA));
  EXPECT_THAT(Next(Start(2, {kThink, kA, kTurnEnd, kA}), {}, 3), ElementsAre(kA, kA, kA));
}

TEST_F(Qwen, ACharacterIsFinishedFirst) {
  EXPECT_THAT(Next(Start(2, {kThink}), {kA, kEuroStart}, 1), ElementsAre(kA));
  EXPECT_THAT(Next(Start(2, {kThink}), {kA, kEuroStart, kEuroEnd}, 2), ElementsAre(kLine, kEnd));
  EXPECT_THAT(Next(Start(2, {kThink}), {kEuroStart, kEuroEnd}, 2), ElementsAre(kLine, kEnd));
  // A character that is never finished does not hold the budget up.
  EXPECT_THAT(Next(Start(1, {kThink}), {kEuroStart, kEuroStart}, 2), ElementsAre(kLine, kEnd));

  Sampler sampler = Start(1, {kThink});
  Row rows(size_t{4} * kCount);
  rows[kEuroStart] = rows[kCount + kEuroEnd] = rows[2 * kCount + kA] = 9;
  EXPECT_THAT(
      sampler.Verify({rows.data(), 4, kCount, DType::kFloat32}, Ids{kEuroStart, kEuroEnd, kA})
          .value(),
      ElementsAre(kEuroStart, kEuroEnd, kLine));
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
  EXPECT_THAT(Save(sampler), HasSubstr(R"("version":4})"));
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
  EXPECT_THAT(read(R"("thinking_budget_tokens": 0, "reasoning_budget_end_tags": ["\n", "b"])"),
              IsRefused("is not one token"));
  EXPECT_THAT(read(R"("reasoning_budget_tokens": -1)").value().reasoning_start, ElementsAre());
}

}  // namespace
}  // namespace kbt::testing
