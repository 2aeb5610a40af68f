// Scratch memory belongs to the thread. CI runs these under TSan too.

#include <memory>
#include <thread>

#include "sampler/internal/base/assert.h"
#include "sampler/internal/base/scratch.h"
#include "sampler/internal/draw/workspace.h"
#include "tests/support/testing.h"

namespace kbt::testing {
namespace {

TEST(Threads, DrawTheSameTokens) {
  const Sampler original = Make({.top_p = 0.9, .seed = 1, .repetition_penalty = 1.2});
  std::vector<Ids> texts(4);
  const auto write = [&](Ids& text) {
    Sampler copy = original;
    text = Draw(copy, RealRows().back(), 200);
  };
  {
    std::vector<std::jthread> threads;
    threads.reserve(texts.size());
    for (Ids& text : texts) threads.emplace_back(write, std::ref(text));
  }
  Ids alone;
  write(alone);
  EXPECT_THAT(texts, ::testing::Each(alone));
}

TEST(Threads, FreeTheirScratchAsTheyEnd) {
  const auto shared = std::make_shared<int>();
  std::jthread([&] {
    thread_local internal::Scratch<std::shared_ptr<int>> scratch;
    scratch.Get() = shared;
  }).join();
  EXPECT_EQ(shared.use_count(), 1);
}

TEST(ThreadsDeathTest, ADrawInsideADrawBreaksAnInvariant) {
  if (!internal::kChecksInvariants) GTEST_SKIP() << "only debug and sanitizer builds check";
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const internal::Workspace::Loan loan = internal::Workspace::Borrow();
  EXPECT_DEATH(Make({}).Sample(Row{1, 2}).IgnoreError(), "broken invariant: .*is_lent");
}

}  // namespace
}  // namespace kbt::testing
