// The life of a Sampler: history, seeds and copies.

#ifndef _WIN32
#include <sys/wait.h>
#include <unistd.h>
#endif

#include <set>

#include "absl/strings/str_replace.h"
#include "sampler/dialects.h"
#include "sampler/saved.h"
#include "tests/support/cases.h"
#include "tests/support/testing.h"

namespace kbt::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::IsEmpty;

const Row kEven(64, 0);

// Where size_t has 32 bits, 2^32 + 1 must not become 1.
TEST(Options, AHugeCountActsAsALargeOne) {
  const Row row = LogOf({4, 3, 2, 1});
  for (const auto count : {&Options::top_k, &Options::min_keep, &Options::no_repeat_ngram_size,
                           &Options::repetition_window, &Options::dry_allowed_length,
                           &Options::dry_window, &Options::reasoning_budget}) {
    for (const double typical_p : {1.0, 0.9}) {
      Options options = {.min_p = 0.4,
                         .seed = 1,
                         .typical_p = typical_p,
                         .repetition_penalty = 1.1,
                         .dry_multiplier = 0.1,
                         .reasoning_start = {0},
                         .reasoning_end = {3}};
      options.*count = 1000;
      Sampler large = Make(options);
      options.*count = (int64_t{1} << 32) + 1;
      Sampler huge = Make(options);
      EXPECT_EQ(Draw(huge, row, 100), Draw(large, row, 100));
    }
  }
}

// Random options with state of every kind, on a row where they leave a choice.
template <class Check>
void ForRandomSamplers(Check check) {
  for (uint64_t seed = 0; seed < 300 && !::testing::Test::HasFailure(); ++seed) {
    Dice dice(seed);
    const Row row = MakeRow(Shape::kFlat, 300, dice);
    const Ids favourites = Favourites(row, row.size(), dice);
    Options options = RandomStages(dice, 0.1);
    AddRandomEdits(options, favourites, dice);
    options.allowed_token_ids.reset();
    options.mirostat = static_cast<int64_t>(seed % 4 % 3);
    options.adaptive_target = seed % 4 == 3 ? std::optional(0.3) : std::nullopt;
    SCOPED_TRACE(ToJson(options));
    Sampler sampler = Make(options, RandomText(favourites, dice.Below(20), dice));
    check(sampler, row, dice);
  }
}

void ExpectSameFuture(Sampler a, Sampler b, const Row& row) {
  EXPECT_EQ(a.Probabilities(row).value().probabilities, b.Probabilities(row).value().probabilities);
  EXPECT_EQ(Draw(a, row, 10), Draw(b, row, 10));
}

TEST(Sampler, PushOfPeekIsSample) {
  ForRandomSamplers([](Sampler& sampler, const Row& row, Dice&) {
    Sampler twin = sampler;
    for (const Token token : Draw(twin, row, 10)) {
      EXPECT_EQ(sampler.Peek(row).value(), token);
      ASSERT_THAT(sampler.Push(sampler.Peek(row).value()), IsOk());
    }
    ExpectSameFuture(sampler, twin, row);
  });
}

TEST(Sampler, RewindEqualsNeverHavingGoneOn) {
  ForRandomSamplers([](Sampler& sampler, const Row& row, Dice& dice) {
    Draw(sampler, row, dice.Below(12));
    const Sampler stayed = sampler;
    const size_t steps = dice.Below(30);
    for (size_t i = 0; i < steps; ++i) {
      ASSERT_THAT(dice.Chance(0.2) ? sampler.Push(7) : sampler.Sample(row).status(), IsOk());
    }
    const size_t first = dice.Below(steps + 1);
    ASSERT_THAT(sampler.Rewind(first), IsOk());
    ASSERT_THAT(sampler.Rewind(steps - first), IsOk());
    ExpectSameFuture(sampler, stayed, row);
  });
}

TEST(Sampler, SetPromptAndSetOptionsLeaveNothingStale) {
  ForRandomSamplers([](Sampler& sampler, const Row& row, Dice&) {
    const Sampler fresh = sampler;
    Draw(sampler, row, 10);
    Sampler changed = sampler;
    ASSERT_THAT(changed.SetOptions({.top_k = 2}), IsOk());
    ASSERT_THAT(changed.SetOptions(sampler.options()), IsOk());
    ExpectSameFuture(changed, sampler, row);
    ASSERT_THAT(sampler.SetPrompt(sampler.prompt()), IsOk());
    ExpectSameFuture(sampler, fresh, row);
  });
}

TEST(Sampler, SavingAndLoadingIsCopying) {
  ForRandomSamplers([](Sampler& sampler, const Row& row, Dice&) {
    Draw(sampler, row, 6);
    const Token token = sampler.Peek(row).value();
    Sampler loaded = Load(Save(sampler)).value();
    if (const auto key = sampler.options().watermark_key) {
      ASSERT_THAT(loaded.SetWatermarkKey(key), IsOk());
    }
    for (Sampler* each : {&sampler, &loaded}) ASSERT_THAT(each->Push(token), IsOk());
    ExpectSameFuture(loaded, sampler, row);
    for (Sampler* each : {&sampler, &loaded}) ASSERT_THAT(each->Rewind(4), IsOk());
    ExpectSameFuture(loaded, sampler, row);
  });
  const Sampler unseeded = Make({});
  EXPECT_EQ(Load(Save(unseeded)).value().seed(), unseeded.seed());
}

TEST(Sampler, SavedVersion1StaysReadable) {
  const auto saved = [](int at) {
    return R"({"feedback":{"at":0,"mu":1.5},"format":"kbt.sampler","options":"{\"mirostat\":2,\"version\":1}","output":[0],)"
           R"("prompt":[2],"seed":7,"undo":[{"at":)" +
           std::to_string(at) + R"(}],"version":1})";
  };
  Sampler sampler = Load(saved(1)).value();
  EXPECT_EQ(Save(sampler), absl::StrReplaceAll(saved(1), {{"\":1}\",", "\":4}\","},
                                                          {"version\":1}", "version\":4}"}}));
  EXPECT_THAT(sampler.Probabilities(LogOf({5, 3, 2})).value().ids, ElementsAre(0));
  ASSERT_THAT(sampler.SetOptions({.seed = sampler.seed(), .mirostat = 2}), IsOk());
  ASSERT_THAT(sampler.Rewind(1), IsOk());
  ExpectSameFuture(sampler, Make({.seed = 7, .mirostat = 2}, {2}), kEven);
  EXPECT_THAT(Load(saved(0)).status(), IsRefused("not in the output"));
  EXPECT_THAT(Load(R"({"format": "kbt.sampler", "version": 5})").status(),
              IsRefused("version 4; got 5"));
}

TEST(Sampler, AnErrorChangesNothing) {
  ForRandomSamplers([](Sampler& sampler, const Row& row, Dice&) {
    Sampler untouched = sampler;
    const Token token = sampler.Peek(row).value();
    Logprobs logprobs;
    EXPECT_FALSE(sampler.Sample(Row(row.size(), NAN)).ok());
    EXPECT_FALSE(sampler.Sample(row, std::span<const uint32_t>()).ok());
    EXPECT_FALSE(sampler.Sample(row, {}, {.named = Ids{300}}, logprobs).ok());
    EXPECT_FALSE(sampler.Push(-1).ok());
    EXPECT_FALSE(sampler.Rewind(1).ok());
    EXPECT_FALSE(sampler.SetOptions({.top_p = 2}).ok());
    ASSERT_THAT(sampler.Push(token), IsOk());
    Draw(untouched, row, 1);
    ExpectSameFuture(sampler, untouched, row);
  });
}

TEST(Sampler, APushedTokenThatWasNotDrawnTeachesMirostatNothing) {
  const Row& row = RealRows().back();
  Sampler peeked = Make({.seed = 1, .mirostat = 2, .mirostat_eta = 1});
  Sampler blind = peeked;
  const Token other = peeked.Peek(row).value() + 1;
  ASSERT_THAT(peeked.Push(other), IsOk());
  ASSERT_THAT(blind.Push(other), IsOk());
  ExpectSameFuture(peeked, blind, row);
}

TEST(Sampler, ResumingAsAPromptKeepsTheNoise) {
  Sampler whole = Make({.seed = 1}, {5, 17});
  const Ids start = Draw(whole, kEven, 2);
  ExpectSameFuture(whole, Make({.seed = 1}, {5, 17, start[0], start[1]}), kEven);
}

TEST(Sampler, AnUpdateCanNameAnySequence) {
  const Sampler branch = Make({.seed = 1}, {5}).Branch(3);
  std::set<Ids> texts;
  for (uint64_t sequence = 0; sequence < 8; ++sequence) {
    Sampler copy = branch;
    ASSERT_THAT(UpdateOptions(copy, "{\"sequence\": " + std::to_string(sequence) + "}"), IsOk());
    ExpectSameFuture(copy, Make({.seed = 1, .sequence = sequence}, {5}), kEven);
    texts.insert(Draw(copy, kEven, 10));
  }
  EXPECT_EQ(texts.size(), 8);
}

TEST(Sampler, ABranchKeepsItsTokensUntilOptionsNameAnotherSequence) {
  const Sampler root = Make({.seed = 1, .sequence = 7}, {5});
  const Sampler parent = root.Branch(0);
  const Sampler branch = parent.Branch(1);
  for (const Options& options : {Options{.seed = 1}, root.options(), parent.options()}) {
    for (Sampler changed : {branch, Load(Save(branch)).value()}) {
      ASSERT_THAT(changed.SetOptions(options), IsOk());
      ExpectSameFuture(changed, branch, kEven);
      changed = Load(Save(changed)).value();
      ASSERT_THAT(changed.Reset(Ids{5}), IsOk());  // A pooled sampler's next request.
      ExpectSameFuture(changed, Make(options, {5}), kEven);
    }
  }
  Sampler changed = branch;
  ASSERT_THAT(changed.SetOptions({.seed = 1, .sequence = 8}), IsOk());
  ExpectSameFuture(changed, Make({.seed = 1, .sequence = 8}, {5}), kEven);
}

TEST(Sampler, ASystemSeedCanBeReadAndIsRenewedByResetAlone) {
  Sampler sampler = Make({});
  const uint64_t seed = sampler.seed();
  ExpectSameFuture(sampler, Make({.seed = seed}), kEven);
  ASSERT_THAT(sampler.SetOptions({.top_k = 3}), IsOk());
  ASSERT_THAT(sampler.SetPrompt(Ids{1}), IsOk());
  EXPECT_EQ(sampler.Branch(1).seed(), seed);
  sampler.Reset();
  EXPECT_NE(sampler.seed(), seed);
}

TEST(Sampler, ResetForgetsThePromptAndKeepsAGivenSeed) {
  Sampler sampler = Make({.seed = 4}, {1, 2});
  const Ids tokens = Draw(sampler, kEven, 2);
  EXPECT_THAT(sampler.prompt(), ElementsAre(1, 2));
  EXPECT_THAT(sampler.output(), ElementsAre(tokens[0], tokens[1]));
  sampler.Reset();
  EXPECT_THAT(sampler.prompt(), IsEmpty());
  ExpectSameFuture(sampler, Make({.seed = 4}), kEven);
}

TEST(Sampler, NewOptionsSeeTheOldHistory) {
  Sampler sampler = Make({.temperature = 0});
  const Row row = {3, 2, 1};
  EXPECT_THAT(Draw(sampler, row, 2), ElementsAre(0, 0));
  ASSERT_THAT(sampler.SetOptions({.temperature = 0, .presence_penalty = 5}), IsOk());
  EXPECT_THAT(Draw(sampler, row, 3), ElementsAre(1, 2, 0));
}

TEST(Simd, ATargetCanBeForced) {
  const std::vector<std::string_view> targets = SimdTargets();
  EXPECT_EQ(SimdTarget(), targets.front());
  EXPECT_THAT(SetSimdTarget(targets.back()), IsOk());
  EXPECT_EQ(SimdTarget(), targets.back());
  EXPECT_THAT(SetSimdTarget("MMX"), IsRefused(targets.front()));
  EXPECT_THAT(SetSimdTarget(targets.front()), IsOk());
}

#ifndef _WIN32
TEST(Seed, OneThatWasNotGivenChangesInTheChildOfAFork) {
  for (const bool is_given : {false, true}) {
    Sampler sampler = Make({.seed = is_given ? std::optional(1) : std::nullopt});
    const auto write = [&] { return Draw(sampler, Row(1000), 8); };
    const Checkpoint start = sampler.checkpoint();
    const Ids parents = write();
    ASSERT_THAT(sampler.Restore(start), IsOk());
    const pid_t child = fork();
    if (child == 0) {
      Sampler named = Make({.seed = sampler.seed()});
      const Ids own = write();
      _exit(own != Draw(named, Row(1000), 8) ? 2 : own == parents);
    }
    int status = 0;
    ASSERT_EQ(waitpid(child, &status, 0), child);
    EXPECT_EQ(WEXITSTATUS(status), is_given);
    EXPECT_EQ(write(), parents);
  }
}
#endif

}  // namespace
}  // namespace kbt::testing
