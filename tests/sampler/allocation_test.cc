// A warm sampler allocates nothing, but to grow its history.

#include <cstdlib>
#include <functional>
#include <new>

#include "sampler/dialects.h"
#include "sampler/shards.h"
#include "tests/head/heads.h"
#include "tests/support/cases.h"
#include "tests/support/testing.h"

namespace {
size_t allocations = 0;
size_t allocated_bytes = 0;
size_t failing_allocation = 0;  // Counted as `allocations` is, from 1.
}  // namespace

// Not inlined, or GCC warns that new is paired with free.
[[gnu::noinline]] void* operator new(size_t size) {
  ++allocations;
  allocated_bytes += size;
  if (allocations == failing_allocation) throw std::bad_alloc();
  if (void* memory = std::malloc(size)) return memory;
  throw std::bad_alloc();
}
void* operator new(size_t size, const std::nothrow_t&) noexcept { return operator new(size); }
[[gnu::noinline]] void operator delete(void* memory) noexcept { std::free(memory); }
[[gnu::noinline]] void operator delete(void* memory, size_t) noexcept { std::free(memory); }

namespace kbt::testing {
namespace {

TEST(Allocation, TheCounterCounts) {
  const size_t before = allocations;
  EXPECT_THAT(Make({}).Probabilities(Row{1, 2}), IsOk());
  EXPECT_GT(allocations, before);
}

TEST(Allocation, OneThatFailsLeavesTheSamplerAsItWas) {
  const Row row = {1, 2, 3, 2, 1};
  const Ids ids = {4, 4, 2};
  const std::function<absl::Status(Sampler&)> calls[] = {
      [&](Sampler& s) { return s.Sample(row).status(); },
      [&](Sampler& s) { return s.Reset(ids); },
      [&](Sampler& s) { return s.AppendPrompt(ids); },
      [&](Sampler& s) { return s.SetOptions({.top_k = 2, .seed = 2, .presence_penalty = 1}); },
  };
  const Sampler before = Make({.seed = 1,
                               .mirostat = 2,
                               .repetition_penalty = 2,
                               .reasoning_start = {1},
                               .reasoning_end = {3},
                               .break_loops = true},
                              {0, 1});
  for (const auto& call : calls) {
    size_t failures = 0;
    for (;; ++failures) {
      Sampler sampler = before;
      failing_allocation = allocations + failures + 1;
      try {
        const absl::Status status = call(sampler);
        failing_allocation = 0;
        ASSERT_THAT(status, IsOk());
        break;
      } catch (const std::bad_alloc&) {
        EXPECT_EQ(sampler.options(), before.options());
        EXPECT_TRUE(sampler.output().empty() && sampler.prompt().size() == 2);
        EXPECT_EQ(sampler.Explain(row)->logits, before.Explain(row)->logits);
      }
    }
    EXPECT_GT(failures, 0);
  }
}

TEST(Allocation, NoneOnceWarmWhateverTheRowAndOptions) {
  size_t drawn = 0;
  for (uint64_t seed = 0; seed < 150; ++seed) {
    Dice dice(seed);
    const Row& first = RealRows()[0];
    const Ids favourites = Favourites(first, first.size(), dice);
    Options options = RandomStages(dice, 0.2);
    AddRandomEdits(options, favourites, dice);
    Sampler sampler = Make(options, RandomText(favourites, 50, dice));
    const std::vector<uint32_t> words = RandomMask(first.size(), dice);
    const Mask mask = seed % 2 ? Mask(words) : std::nullopt;
    const LogprobRequest request = {
        .scale = static_cast<Scale>(seed % 3), .top = 5, .named = favourites};
    Logprobs logprobs;
    logprobs.top.reserve(request.top);
    if (!sampler.Peek(first, mask, request, logprobs).ok()) continue;

    const size_t before = allocations;
    for (const Row& row : RealRows()) {
      drawn += sampler.Peek(row, mask).ok() && sampler.Peek(row, mask, request, logprobs).ok();
    }
    ASSERT_EQ(allocations, before) << ToJson(options);
  }
  EXPECT_GT(drawn, 1000);
}

TEST(Allocation, NoneInAWarmDrawWithALazyMaskAndAStage) {
  Sampler sampler = Make({.top_k = 40, .seed = 1});
  Logprobs logprobs;
  const kbt::Draw draw = {.allows =
                              [](auto ids, auto allowed) {
                                for (size_t i = 0; i < ids.size(); ++i) allowed[i] = ids[i] % 2;
                              },
                          .stage = [](auto, auto logits) { logits[0] -= 1; },
                          .logprobs = &logprobs};
  for (const Row& row : RealRows()) ASSERT_THAT(sampler.Peek(row, draw), IsOk());
  const size_t before = allocations;
  for (const Row& row : RealRows()) ASSERT_TRUE(sampler.Peek(row, draw).ok());
  EXPECT_EQ(allocations, before);
}

TEST(Allocation, NoneInAWarmDrawFromAHead) {
  Dice dice(1);
  const Row weights = MakeWeights(Kind::kSkewed, 3000, 64, dice);
  const Head head = MakeHead(weights, 64);
  const Executor executor = [](size_t count, const auto& task) {
    for (size_t i = 0; i < count; ++i) task(i);
  };
  std::vector<Row> states(20);
  for (Row& state : states) state = MakeState(64, dice);
  for (int i = 0; i < 40; ++i) {
    Sampler sampler = Make(RandomPrefixCuts(dice));
    ASSERT_TRUE(head.Peek(sampler, states[0], {.checks = true}).ok());
    const size_t before = allocations;
    for (const Row& state : states)
      ASSERT_TRUE(head.Peek(sampler, state, {.executor = &executor}).ok());
    ASSERT_EQ(allocations, before) << ToJson(sampler.options());
  }
}

TEST(Allocation, HistoryGrowthIsAmortised) {
  Sampler sampler = Make({.seed = 1,
                          .mirostat = 2,
                          .repetition_penalty = 1.1,
                          .frequency_penalty = 0.1,
                          .frequency_window = 64,
                          .dry_multiplier = 0.8});
  const Row row(1000, 0);
  Draw(sampler, row, 16'500);
  const size_t before = allocations;
  for (int i = 0; i < 16'000; ++i) ASSERT_TRUE(sampler.Sample(row).ok());
  EXPECT_LE(allocations - before, 5);  // One doubling of each array that follows the history.
}

TEST(Allocation, NoneInAWarmBatchDraftOrShard) {
  const Row& row = RealRows().back();
  Sampler first = Make({.top_k = 40, .top_p = 0.9, .seed = 1, .vocab_size = std::ssize(row)});
  Sampler second = Make({.top_k = 1000, .top_p = 0.99, .seed = 1, .vocab_size = std::ssize(row)});
  std::vector<Slot> slots = {{&first}, {&second}};
  const LogitMatrix twice(row.data(), 2, row.size(), DType::kFloat32, 0);
  const Executor executor = [](size_t count, const auto& task) {
    for (size_t i = 0; i < count; ++i) task(i);
  };
  const Shard alone = {.all_gather = [](auto mine, auto all) {
    std::ranges::copy(mine, all.begin());
    return absl::OkStatus();
  }};
  const Token draft[] = {5};
  const auto step = [&] {
    return SampleBatch(twice, slots, executor).ok() && SampleShards(twice, slots, alone).ok() &&
           slots[1].token.ok() && first.Verify(twice, draft).ok();
  };
  for (int i = 0; i < 20; ++i) ASSERT_TRUE(step());
  ASSERT_TRUE(first.Rewind(first.output().size()).ok() && second.Rewind(40).ok());
  const size_t before = allocations;
  for (int i = 0; i < 20; ++i) ASSERT_TRUE(step());
  EXPECT_EQ(allocations, before);
}

TEST(Allocation, TenThousandIdleSamplersAreSmall) {
  const size_t before = allocated_bytes;
  std::vector<Sampler> samplers;
  samplers.reserve(10'000);
  while (samplers.size() < 10'000) {
    samplers.push_back(
        Sampler::Create({.temperature = 0.8, .top_k = 40, .top_p = 0.9, .repetition_penalty = 1.1})
            .value());
  }
  const size_t each = (allocated_bytes - before) / samplers.size();
  std::printf("%zu bytes a sampler\n", each);
  EXPECT_LT(each, 2000);
}

}  // namespace
}  // namespace kbt::testing
