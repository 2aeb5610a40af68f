// break_loops: what counts as a loop, how the text gets out, and that nothing else changes.

#include "sampler/dialects.h"
#include "sampler/saved.h"
#include "tests/reference/reference.h"
#include "tests/support/testing.h"

namespace kbt::testing {
namespace {

using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::Not;

constexpr Token kEnd = 0;
constexpr Token kThink = 1;
constexpr Token kVocabulary = 40;

Ids Joined(std::initializer_list<Ids> parts) {
  Ids text;
  for (const Ids& part : parts) text.insert(text.end(), part.begin(), part.end());
  return text;
}

Ids Fresh(size_t length, Dice& dice, size_t kinds = 1000) {
  Ids text(length);
  for (Token& token : text) token = static_cast<Token>(5 + dice.Below(kinds));
  return text;
}

Ids Cycled(const Ids& period, size_t length) {
  Ids text(length);
  for (size_t i = 0; i < length; ++i) text[i] = period[i % period.size()];
  return text;
}

// The size of the output when it is first in a loop, or 0.
size_t FirstLoop(const Ids& output, const Ids& prompt = {}) {
  Sampler sampler = Make({}, prompt);
  for (const Token token : output) {
    EXPECT_THAT(sampler.Push(token), IsOk());
    if (sampler.is_looping()) return sampler.output().size();
  }
  return 0;
}

// A model that cycles through 5 to 7. If it is stubborn, it has no other words.
Row Cycling(const Sampler& sampler, bool is_stubborn) {
  const size_t size = sampler.output().size();
  Dice dice(size);
  Row row(kVocabulary, -20);
  row[kEnd] = -700;
  for (Token id = 5; id < (is_stubborn ? 8 : kVocabulary); ++id)
    row[id] = static_cast<float>(dice.Between(0, 1));
  const Token last = size == 0 ? 7 : sampler.output().back();
  if (last >= 5 && last <= 7) row[5 + (last - 4) % 3] = 6;
  return row;
}

Ids Write(Sampler& sampler, size_t most, bool is_stubborn, Mask mask = std::nullopt) {
  while (sampler.output().size() < most &&
         sampler.Sample(Cycling(sampler, is_stubborn), mask).value() != kEnd) {
  }
  return {sampler.output().begin(), sampler.output().end()};
}

const Options kGreedy = {.temperature = 0, .eos_token_ids = {kEnd}, .break_loops = true};

TEST(Loops, AreFoundAfterTwoPeriodsAndAWindow) {
  Dice dice(1);
  for (const size_t period : {10, 100, 1000})
    EXPECT_EQ(FirstLoop(Cycled(Fresh(period, dice), 4000)),
              31 + std::max(period + 160, 2 * period + 64));
  EXPECT_EQ(FirstLoop(Ids(200, 9)), 192);
}

TEST(Loops, ANearRepeatIsOne) {
  Dice dice(2);
  for (const size_t line : {21, 50}) {
    Ids numbered = Cycled(Fresh(line, dice), 1000);
    for (size_t i = 0; i < numbered.size(); i += line) numbered[i] = static_cast<Token>(2000 + i);
    EXPECT_GT(FirstLoop(numbered), 256);
  }
  const std::vector<Ids> sentences = {Fresh(20, dice), Fresh(25, dice), Fresh(30, dice)};
  Ids shuffled;
  while (shuffled.size() < 3000) shuffled = Joined({shuffled, sentences[dice.Below(3)]});
  EXPECT_GT(FirstLoop(shuffled), 0);
}

TEST(Loops, RecordsThatDifferInOneFieldAreNone) {
  Dice dice(4);
  const Ids fields = Fresh(100, dice);
  Ids table;
  for (int i = 0; i < 40; ++i) table = Joined({table, fields, Fresh(1 + i % 3, dice)});
  EXPECT_EQ(FirstLoop(table), 0);
}

TEST(Loops, ASecondCopyAChorusAndACopyOfThePromptAreNone) {
  Dice dice(3);
  const Ids block = Fresh(600, dice);
  EXPECT_EQ(FirstLoop(Joined({block, block})), 0);
  const Ids chorus = Fresh(200, dice);
  Ids song;
  for (int verse = 0; verse < 5; ++verse) song = Joined({song, Fresh(120, dice), chorus});
  EXPECT_EQ(FirstLoop(song), 0);

  const Ids zeros = Cycled({7, 8}, 500);
  const Ids prompt = Joined({Cycled({7, 8}, 200), block, zeros, chorus});
  EXPECT_EQ(FirstLoop(Joined({zeros, chorus}), prompt), 0);
  EXPECT_EQ(FirstLoop(Cycled({7, 8}, 900), prompt), 32 + 501);  // It outruns the copy.
}

TEST(Loops, NothingChangesBeforeOneAndThenTheTextIsSteeredOut) {
  Sampler plain = Make({.temperature = 0});
  Sampler breaking = Make(kGreedy);
  const Ids looping = Write(plain, 600, false);
  const Ids text = Write(breaking, 600, false);
  EXPECT_EQ(std::ranges::mismatch(text, looping).in1 - text.begin(), FirstLoop(looping));
  EXPECT_TRUE(plain.is_looping());
  EXPECT_EQ(plain.loops_broken(), 0);
  EXPECT_EQ(text.size(), 600);
  EXPECT_FALSE(breaking.is_looping());
  EXPECT_EQ(breaking.loops_broken(), 1);
}

TEST(Loops, ARelapseEndsTheTurn) {
  Sampler sampler = Make(kGreedy);
  const Ids text = Write(sampler, 600, true);
  EXPECT_EQ(text.back(), kEnd);
  EXPECT_GT(text.size(), 256);
  EXPECT_TRUE(sampler.ended_turn());
  EXPECT_TRUE(Load(Save(sampler))->ended_turn());
  ASSERT_THAT(sampler.AppendPrompt(Ids{9}), IsOk());
  EXPECT_FALSE(sampler.ended_turn() || sampler.is_looping() || sampler.loops_broken() > 0);
}

TEST(Loops, WhateverHoldsTheEndBackWins) {
  const std::vector<uint32_t> no_end = PackMask(Ids{5, 6, 7, kVocabulary - 1});
  for (const char* more : {R"({"eos_token_ids": []})", R"({"loops_may_end_turn": false})",
                           R"({"min_new_tokens": 600})", R"({"logit_bias": {"0": -100}})",
                           R"({"banned_sequences": [[0]]})", "{}"}) {
    Sampler sampler = Make(kGreedy);
    ASSERT_THAT(UpdateOptions(sampler, more), IsOk());
    const Ids text = Write(sampler, 600, true, more[1] == '}' ? Mask(no_end) : std::nullopt);
    EXPECT_THAT(text, Not(Contains(kEnd))) << more;
    EXPECT_FALSE(sampler.is_looping()) << more;
  }
}

TEST(Loops, AMaskThatAllowsOnlyTheLoopFailsNothing) {
  Sampler sampler = Make(kGreedy);
  const std::vector<uint32_t> one = PackMask(Ids{5});
  EXPECT_EQ(Write(sampler, 400, true, one), Ids(400, 5));
}

// Scripted, since it needs a model that reasons.
TEST(Loops, ABlockIsClosedAndTheAnswerIsLeftAlone) {
  Options options = kGreedy;
  options.reasoning_start = {kThink};
  options.reasoning_message = {4};
  options.reasoning_end = {2, 3};
  Sampler sampler = Make(options, {kThink});
  const Ids text = Write(sampler, 300, true);
  const size_t found = FirstLoop(text);
  EXPECT_THAT(std::span(text).subspan(found, 3), ElementsAre(4, 2, 3));
  Sampler plain = Make({.temperature = 0});
  for (const Token token : std::span(text).first(found + 3)) ASSERT_THAT(plain.Push(token), IsOk());
  EXPECT_EQ(Write(plain, 300, true), text);
  EXPECT_EQ(Write(sampler, 900, true).back(), kEnd);  // This answer loops too.
  EXPECT_EQ(sampler.loops_broken(), 2);
}

TEST(Loops, AVocabularyGivesTheEndsAndTheUsualTags) {
  const Vocabulary vocabulary = {{"</s>", "<think>", "</think>", "\xE2"}, {kEnd}};
  const auto read = [&](const char* request, Dialect dialect) {
    return ReadRequest(request, dialect, &vocabulary, R"({"kbt": {"break_loops": true}})")
        .value()
        .options;
  };
  const Options options = read("{}", Dialect::kOpenAi);
  EXPECT_THAT(options.eos_token_ids, ElementsAre(kEnd));
  EXPECT_THAT(Joined({options.reasoning_start, options.reasoning_end}), ElementsAre(1, 2));
  EXPECT_THAT(options.reasoning_fragments, ElementsAre(Ids{3, 0xE2}));
  for (const Dialect dialect : {Dialect::kVllm, Dialect::kSglang}) {
    EXPECT_TRUE(read("{}", dialect).loops_may_end_turn);
    EXPECT_FALSE(read(R"({"ignore_eos": true})", dialect).loops_may_end_turn);
    EXPECT_THAT(ReadRequest(R"({"ignore_eos": true})", dialect)->passed_over,
                ElementsAre("ignore_eos"));
  }
}

// Loops, tags, ends and fresh text in any order, with every way of moving through a history.
TEST(Loops, EveryPathEditsAsTheReferenceDoes) {
  size_t changed = 0;
  size_t ended = 0;
  for (uint64_t seed = 0; seed < Cases(200) && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    Dice dice(seed);
    Options options = RandomPrefixCuts(dice);
    options.break_loops = true;
    options.eos_token_ids = {kEnd, 4};
    options.loops_may_end_turn = dice.Chance(0.9);
    if (dice.Chance(0.2)) options.logit_bias = {{4, -100}};
    if (dice.Chance(0.3)) options.reasoning_fragments = {{6, 0xE2}};
    if (dice.Chance(0.2)) options.dry_multiplier = 0.5;
    if (dice.Chance(0.6)) {
      options.reasoning_start = {kThink};
      options.reasoning_end = dice.OneOf<Ids>({{2}, {2, 3}});
      options.reasoning_budget = dice.OneOf<int64_t>({-1, -1, 200});
    }
    const auto part = [&] {
      if (dice.Chance(0.35))
        return dice.OneOf<Ids>({{kThink}, {kThink}, {2, 3}, {2, 3}, {2}, {kEnd}, {-7}});
      if (dice.Chance(0.25)) return Fresh(dice.Below(150), dice, 35);
      Ids text = Cycled(Fresh(1 + dice.Below(30), dice, 35), dice.Below(330));
      for (size_t i = 0; dice.Chance(0.7) && i < text.size(); i += 60) text[i] = 9;
      if (dice.Chance(0.2)) {  // Numbered lines, which only the periodic test finds.
        text = Cycled(Fresh(25, dice, 35), 400);
        for (size_t i = 0; i < text.size(); i += 25) text[i] = static_cast<Token>(5 + i / 25);
      }
      return text;
    };
    const Ids prompt = Joined({part(), part(), part()});
    Sampler sampler = Make(options, prompt);
    for (int round = 0; round < 16; ++round) {
      for (const Token token : round == 0 && dice.Chance(0.3) ? prompt : part()) {
        ASSERT_THAT(sampler.Push(token), IsOk());
        ended += sampler.ended_turn();
      }
      if (dice.Chance(0.3)) {
        ASSERT_THAT(sampler.Rewind(dice.Below(sampler.output().size() / 2 + 1)), IsOk());
      }
      if (dice.Chance(0.15)) sampler = Load(Save(sampler)).value();
      if (dice.Chance(0.05)) {
        ASSERT_THAT(sampler.AppendPrompt(part()), IsOk());
      }

      internal::Reference reference(options, {sampler.prompt().begin(), sampler.prompt().end()});
      for (const Token token : sampler.output()) reference.Push(token);
      ASSERT_EQ(sampler.is_looping(), reference.IsLooping());
      const Row row = MakeRow(Shape::kFlat, kVocabulary, dice);
      const Row edited = reference.Edit(row, std::nullopt);
      ASSERT_EQ(sampler.Explain(row).value().logits, edited);
      changed += std::ranges::max(edited) > 500;

      Row processed(row.size());
      ASSERT_THAT(sampler.Process(row, processed), IsOk());
      const Token token = reference.Sample(row).value().token;
      const LazyMask all = [](auto, std::span<uint8_t> allowed) { std::ranges::fill(allowed, 1); };
      EXPECT_EQ(sampler.Peek(row).value(), token);
      EXPECT_EQ(sampler.Peek(row, {.allows = all}).value(), token);
      EXPECT_EQ(sampler.Peek(row, {.processed = processed}).value(), token);
      ASSERT_THAT(sampler.Push(token), IsOk());
      ended += sampler.ended_turn();
    }
  }
  EXPECT_GT(changed, Cases(200));
  EXPECT_GT(ended, 0);
}

}  // namespace
}  // namespace kbt::testing
