// Scratch memory belongs to the thread. CI runs these under TSan too.

#include <memory>
#include <thread>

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
    *internal::Scratch<std::shared_ptr<int>>() = shared;
    EXPECT_EQ(shared.use_count(), 2);
  }).join();
  EXPECT_EQ(shared.use_count(), 1);
}

TEST(Scratch, IsKeptBetweenLoansAndNeverLentTwice) {
  const internal::Workspace* const first = &*internal::Scratch<internal::Workspace>();
  const internal::Scratch<internal::Workspace> outer;
  EXPECT_EQ(&*outer, first);
  EXPECT_NE(&*internal::Scratch<internal::Workspace>(), first);
}

}  // namespace
}  // namespace kbt::testing
