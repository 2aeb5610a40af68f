// How kbt-llama measures what drafts cost, on a made-up clock.

#include "sampler/llama/preload/draft_lengths.h"

#include "gmock/gmock.h"

namespace kbt::preload {
namespace {

using ::testing::ElementsAre;

constexpr double kPasses[] = {10, 16, 22, 15};

// Runs trials until there are costs, and returns the lengths tried.
std::vector<size_t> Trials(DraftLengths& lengths, DraftLengths::Request request, size_t slots) {
  std::vector<size_t> tried;
  for (;; ++request.round) {
    const auto rule = lengths.For(request, slots);
    if (std::holds_alternative<DraftCosts>(rule)) return tried;
    const size_t sent = tried.emplace_back(std::get<size_t>(rule));
    const double slow_spell = request.round % 7 == 0 ? 100 : 0;
    lengths.Add({sent, 1, 1, kPasses[sent] + slow_spell, 2}, slots, request.limit);
  }
}

TEST(DraftLengths, TrialsFindCostsThatAreNotSmoothAndOutvoteSlowSpells) {
  DraftLengths lengths;
  Trials(lengths, {.repeatable = {}, .limit = 3}, 2);
  const auto costs = std::get<DraftCosts>(lengths.For({.repeatable = {}, .limit = 6}, 2));
  EXPECT_EQ(costs.step, 1);
  EXPECT_THAT(std::span(costs.passes).first(4), ElementsAre(10, 16, 22, 15));
  EXPECT_DOUBLE_EQ(costs.passes[6], 20);
  EXPECT_FALSE(
      Trials(lengths, {.repeatable = {}, .limit = 3}, 1).empty());  // Each batch has its own.
}

TEST(DraftLengths, ARequestThatMustRepeatGetsTheSameRulesWhateverCameBetween) {
  DraftLengths lengths;
  const std::vector<size_t> first = Trials(lengths, {.repeatable = 7, .limit = 3}, 1);
  EXPECT_GE(first.size(), 12);
  for (int i = 0; i < 50; ++i) lengths.Add({0, 5, 5, 99, 2}, 1, 3);
  const auto passes = [&](std::optional<uint64_t> prompt) {
    return std::get<DraftCosts>(lengths.For({.repeatable = prompt, .limit = 3}, 1)).passes;
  };
  EXPECT_THAT(passes(8), ElementsAre(10, 16, 22, 15));
  EXPECT_EQ(passes({})[0], 99);
  EXPECT_EQ(Trials(lengths, {.repeatable = 7, .limit = 3}, 1), first);
}

}  // namespace
}  // namespace kbt::preload
