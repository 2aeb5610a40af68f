// Rewinds, which renew an unseeded sampler's noise, and checkpoints, which do not. Without a seed,
// each bound is one that chance passes less than once in 1e9 runs.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cmath>

#include "sampler/saved.h"
#include "tests/support/testing.h"

namespace kbt::testing {
namespace {

TEST(Rewind, WithNoSeedARejectedTokenDoesNotBiasTheRedraw) {
  const Row row = {std::log(0.4f), std::log(0.3f), std::log(0.25f), std::log(0.05f)};
  const uint32_t all_but_first[] = {0b1110};
  double redraws = 0;
  double seconds = 0;
  for (Sampler sampler = Make({.top_k = 2}); redraws < 20'000; sampler.Reset()) {
    if (sampler.Sample(row).value() != 0) continue;
    ASSERT_THAT(sampler.Rewind(1), IsOk());
    seconds += sampler.Sample(row, all_but_first).value() == 1;
    ++redraws;
  }
  EXPECT_NEAR(seconds / redraws, 0.3 / 0.55, 0.025);
}

TEST(Rewind, RenewsOnlyItsOwnStepsAndIsSaved) {
  const Row row(100'000);
  Sampler sampler = Make({});
  const Ids first = Draw(sampler, row, 5);
  Sampler straight = sampler;
  ASSERT_THAT(sampler.Rewind(5), IsOk());
  Sampler loaded = Load(Save(sampler)).value();
  Sampler retried = sampler;
  const Ids second = Draw(retried, row, 5);
  EXPECT_NE(second, first);
  EXPECT_EQ(Draw(loaded, row, 5), second);
  for (const Token token : first) ASSERT_THAT(sampler.Push(token), IsOk());
  EXPECT_EQ(Draw(sampler, row, 5), Draw(straight, row, 5));
  ASSERT_THAT(retried.SetPrompt({}), IsOk());
  EXPECT_EQ(Draw(retried, row, 5), first);
}

TEST(Rewind, ReplaysOnceASeedIsGiven) {
  const Row row(100'000);
  Sampler sampler = Make({});
  Draw(sampler, row, 5);
  ASSERT_THAT(sampler.Rewind(5), IsOk());
  ASSERT_THAT(sampler.SetOptions({.seed = 1}), IsOk());
  Sampler seeded = Make({.seed = 1});
  EXPECT_EQ(Draw(sampler, row, 5), Draw(seeded, row, 5));
}

TEST(Checkpoint, IsExactAcrossRewinds) {
  const Row row(100'000);
  Sampler sampler = Make({});
  Draw(sampler, row, 5);
  ASSERT_THAT(sampler.Rewind(2), IsOk());
  const Checkpoint checkpoint = sampler.checkpoint();
  const Ids text = Draw(sampler, row, 5);
  ASSERT_THAT(sampler.Rewind(5), IsOk());
  Draw(sampler, row, 3);
  ASSERT_THAT(sampler.Restore(checkpoint), IsOk());
  EXPECT_EQ(Draw(sampler, row, 5), text);
}

TEST(Verify, StopsAfterAnEnd) {
  const float rows[3][3] = {{9, 0, 0}, {0, 9, 0}, {0, 0, 9}};
  Sampler sampler = Make({.temperature = 0, .eos_token_ids = {0}});
  const LogitMatrix matrix(rows, 3, 3, DType::kFloat32);
  EXPECT_THAT(sampler.Verify(matrix, Ids{0, 1}).value(), ::testing::ElementsAre(0));
}

}  // namespace
}  // namespace kbt::testing
