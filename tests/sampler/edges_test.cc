// Where real hosts meet the sampler: ids with no logit, masks made of numbers, and late draws.

#include <cstdlib>
#include <limits>
#include <set>
#include <thread>

#include "sampler/saved.h"
#include "tests/support/testing.h"

namespace kbt::testing {
namespace {

using ::testing::ElementsAre;

constexpr float kMost = std::numeric_limits<float>::max();
const Row kEven(1000, 0);

TEST(Placeholders, NeverStopADraw) {
  const Row row = {2, 1.8f, 0};
  for (const Token x : {-200, -1, 3, INT32_MIN, INT32_MAX}) {
    for (const int64_t vocab_size : {0, 3}) {
      Options options = {.temperature = 0, .vocab_size = vocab_size};
      EXPECT_EQ(Make(options, {0, x, x}).Sample(row).value(), 0);
      options.repetition_penalty = 1.25;
      Sampler sampler = Make(options, {0, x, x});
      EXPECT_EQ(sampler.Push(x).ok(), x != -1);
      EXPECT_EQ(Load(Save(sampler))->Sample(row).value(), 1);
    }
  }
}

TEST(Placeholders, CountInTheNoiseAndInRepeats) {
  std::set<Ids> texts;
  for (const Ids& prompt : {Ids{}, Ids{-1}, Ids{-1, -1}, Ids{-200}, Ids{-201}}) {
    Sampler sampler = Make({.seed = 1}, prompt);
    EXPECT_TRUE(sampler.Push(-7).ok() && sampler.Rewind(1).ok());
    const Ids text = Draw(sampler, kEven, 5);
    Sampler fresh = Make({.seed = 1}, prompt);
    EXPECT_EQ(Draw(fresh, kEven, 5), text);
    texts.insert(text);
  }
  EXPECT_EQ(texts.size(), 5);
  const Options bigrams = {.temperature = 0, .no_repeat_ngram_size = 2};
  EXPECT_EQ(Make(bigrams, {-200, 0, -200}).Sample(Row{1, 0}).value(), 1);
  EXPECT_EQ(Make(bigrams, {-200, 0, -201}).Sample(Row{1, 0}).value(), 0);
  const Options dry = {.dry_multiplier = 5, .dry_sequence_breakers = {{-200}}};
  EXPECT_THAT(Make(dry, {1, -200, 0, 1, -200}).Explain(Row{1, 0})->logits, ElementsAre(1, 0));
}

TEST(MaskFloor, KeepsEveryStageFromAMaskedToken) {
  for (const float masked : {-1e9f, -65504.0f, -1e12f, -kMost}) {
    Row row(50257, masked);
    row[5] = row[700] = 1;
    row[50000] = 0;
    for (Options options :
         {Options{.adaptive_target = 0.3}, Options{.xtc_probability = 1, .xtc_threshold = 0},
          Options{.target_entropy = 3}, Options{.temperature = 1e100}}) {
      options.seed = 1;
      options.mask_floor = masked == -1e12f ? -1e12 : masked;  // It is no float32.
      Sampler sampler = Make(options);
      EXPECT_THAT(Draw(sampler, row, 20), ::testing::Each(::testing::AnyOf(5, 700, 50000)));
    }
  }
}

TEST(MaskFloor, LooksAtTheLogitBeforeItsEdits) {
  const Options options = {.logit_bias = {{0, -50}, {1, 50}}, .mask_floor = -10};
  EXPECT_THAT(Make(options).Explain(Row{0, -10})->logits, ElementsAre(-50, -kInf));
  EXPECT_THAT(Make(options).Sample(Row{-11, -10}), Fails(kNoCandidate, ""));
  EXPECT_THAT(Make(options).Sample(Row{0, NAN}), Fails(kBadLogit, "token 1"));
}

TEST(Penalties, SaturateAndNeverKill) {
  const std::vector<uint32_t> only_0 = {1};
  for (const Options& options :
       {Options{.dry_multiplier = 1.5}, Options{.repetition_penalty = 1e38},
        Options{.frequency_penalty = 1e38, .frequency_sees_prompt = true},
        Options{.frequency_penalty = -1e38, .frequency_sees_prompt = true}}) {
    EXPECT_EQ(Make(options, Ids(200, 0)).Sample(Row{-9, 0}, only_0).value(), 0);
  }
}

TEST(Independence, ResetTakesANewSeedOnlyIfNoneWasGiven) {
  for (const Options& options : {Options{}, Options{.seed = 1}}) {
    Sampler sampler = Make(options);
    std::set<Ids> texts;
    for (int request = 0; request < 3; ++request) {
      ASSERT_THAT(sampler.Reset(Ids{1, 2}), IsOk());
      texts.insert(Draw(sampler, kEven, 5));
    }
    EXPECT_EQ(texts.size(), options.seed ? 1 : 3);
    EXPECT_THAT(sampler.prompt(), ElementsAre(1, 2));
  }
}

TEST(Independence, NoTwoNodesOfATreeOfBranchesAgree) {
  std::vector<Sampler> nodes = {Make({.seed = 1})};
  for (size_t parent = 0; parent < 40; ++parent) {
    for (uint64_t i = 0; i < 3; ++i) nodes.push_back(nodes[parent].Branch(i));
  }
  // Seeds depend on it. The value is by the formula in docs/design.md.
  EXPECT_EQ(nodes[2].options().sequence, 13399519630862099084u);
  std::set<Ids> texts;
  for (Sampler& node : nodes) texts.insert(Draw(node, kEven, 5));
  EXPECT_EQ(texts.size(), nodes.size());
}

TEST(ChatTurn, StartsANewOutputAndKeepsWhatMirostatLearnt) {
  const Options options = {
      .seed = 1, .mirostat = 2, .mirostat_eta = 1, .eos_token_ids = {0}, .min_new_tokens = 2};
  const Row& row = RealRows().back();
  Sampler chat = Make(options, {7});
  Draw(chat, row, 10);
  Sampler pushed = chat;
  for (const Token id : chat.output()) ASSERT_THAT(pushed.Push(id), IsOk());
  ASSERT_THAT(chat.AppendPrompt(chat.output()), IsOk());
  EXPECT_EQ(chat.prompt().size(), 21);
  EXPECT_THAT(chat.Rewind(1), IsRefused("only 0"));
  EXPECT_EQ(chat.Explain(row)->logits[0], -kInf);
  EXPECT_NE(pushed.Explain(row)->logits[0], -kInf);
  Sampler loaded = Load(Save(chat)).value();
  EXPECT_EQ(Draw(loaded, row, 10), Draw(pushed, row, 10));
}

TEST(Verify, MayNameTokensInItsOwnHistory) {
  Sampler sampler = Make({.temperature = 0}, Ids(40, 0));
  const Row rows(82, 0);
  std::vector<Logprobs> out(41);
  const std::span<const Token> own = sampler.prompt();
  ASSERT_THAT(sampler.Verify({rows.data(), 41, 2, DType::kFloat32}, own, {}, {.named = own}, out),
              IsOk());
  EXPECT_EQ(out.back().named.front().id, 0);
}

void DrawWithLogprobs() {
  Logprobs logprobs;
  const Row row(5000, 0);
  if (!Make({.top_p = 0.5}).Sample(row, {}, {.top = 3}, logprobs).ok()) std::_Exit(1);
}

// ASan tells if these touch freed memory, or leak.
TEST(LateDraws, FromAThreadLocalDestructor) {
  struct Late {
    int& draws;
    ~Late() {
      DrawWithLogprobs();
      ++draws;
    }
  };
  int draws = 0;
  std::thread([&] {
    thread_local const Late first = {draws};
    thread_local const Late second = {draws};
    DrawWithLogprobs();
  }).join();
  EXPECT_EQ(draws, 2);
}

TEST(LateDrawsDeathTest, FromAtexit) {
  EXPECT_EXIT((std::atexit(DrawWithLogprobs), DrawWithLogprobs(), std::exit(0)),
              ::testing::ExitedWithCode(0), "");
}

}  // namespace
}  // namespace kbt::testing
