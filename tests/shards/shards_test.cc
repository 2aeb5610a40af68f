// Ranks that each hold a slice draw the token of one machine.

#include "sampler/shards.h"

#include <algorithm>
#include <condition_variable>
#include <mutex>
#include <thread>

#include "sampler/dialects.h"
#include "sampler/shards/search.h"
#include "sampler/shards/slice.h"
#include "tests/support/cases.h"
#include "tests/support/testing.h"

namespace kbt::testing {
namespace {

using ::testing::Each;
using ::testing::Field;

struct Part {
  size_t offset;
  size_t size;
};

// In any order, some empty, and some on the edges of blocks.
std::vector<Part> RandomSplit(size_t size, size_t ranks, Dice& dice) {
  std::vector<size_t> edges = {0, size};
  while (edges.size() <= ranks)
    edges.push_back(dice.Below(size + 1) & dice.OneOf({~0ul, ~0ul, ~255ul}));
  std::ranges::sort(edges);
  std::vector<Part> parts;
  for (size_t i = 0; i < ranks; ++i) {
    parts.push_back({edges[i], edges[i + 1] - edges[i]});
    std::swap(parts.back(), parts[dice.Below(i + 1)]);
  }
  return parts;
}

LogitMatrix Columns(Logits all, size_t rows, Part part) {
  const size_t width = all.dtype() == DType::kFloat32 ? 4 : 2;
  return {static_cast<const char*>(all.data()) + part.offset * width, rows, part.size, all.dtype(),
          static_cast<ptrdiff_t>(all.size() / rows)};
}

// The protocol on one thread, with `room` for that many tokens in a message.
absl::StatusOr<Token> Inquire(Sampler& sampler, Logits row, Mask mask,
                              const std::vector<Part>& parts, size_t room, size_t& rounds) {
  internal::SamplerState& state = internal::StateOf(sampler);
  internal::ShardSearch search(state, room);
  std::vector<internal::Message> messages(parts.size());
  std::vector<const internal::Message*> answers(parts.size());
  for (rounds = 1; rounds < 100; ++rounds) {
    for (size_t i = 0; i < parts.size(); ++i) {
      messages[i] =
          Answer(search.query(), state, Columns(row, 1, parts[i])[0], parts[i].offset, mask);
      answers[i] = &messages[i];
    }
    if (absl::Status merged = search.Merge(answers); !merged.ok()) return merged;
    if (const std::optional<Token> winner = search.winner()) return *winner;
  }
  return absl::DeadlineExceededError("the search does not end");
}

Sampler Sized(int64_t vocab_size, Options options = {}) {
  if (options.vocab_size == 0) options.vocab_size = vocab_size;
  return Make(options);
}

TEST(Shards, ALoopIsBrokenAsInTheWhole) {
  Sampler sampler = Sized(4, {.seed = 1, .eos_token_ids = {2, 3}, .break_loops = true});
  const Row row = {900, 890, -3700, -4500};  // The last is a finite mask.
  Dice dice(1);
  for (size_t rounds = 0; sampler.output().size() < 364;) {
    const Row shifted = {row[0], row[1], sampler.output().size() < 344 ? row[2] : 0, row[3]};
    const auto got = Inquire(sampler, shifted, std::nullopt, RandomSplit(4, 3, dice), 4, rounds);
    ASSERT_EQ(got.value(), sampler.Sample(shifted).value());
  }
  EXPECT_THAT(sampler.output(), ::testing::Contains(2));
}

TEST(Shards, AnySplitOfAnyRowGivesTheTokenOfTheWhole) {
  size_t drawn = 0;
  size_t longest = 0;
  for (uint64_t seed = 0; seed < Cases(5000) && !HasFailure(); ++seed) {
    Dice dice(seed);
    const size_t size = 1 + dice.Below(dice.OneOf<size_t>({40, 600, 600, 5000}));
    Row values = MakeRow(static_cast<Shape>(seed % kShapes), size, dice);
    const Ids favourites = Favourites(values, size, dice);
    Options options = RandomPrefixCuts(dice);
    if (dice.Chance(0.4)) AddRandomEdits(options, favourites, dice);
    if (const float logit = values[dice.Below(size)]; dice.Chance(0.1) && std::abs(logit) < 1e38)
      options.mask_floor = logit;
    if (dice.Chance(0.03)) values[favourites.back()] = NAN;
    options.vocab_size = static_cast<int64_t>(size);
    if (dice.Chance(0.2)) values.resize(size + dice.Below(300), NAN);
    const TypedRow row(values, static_cast<DType>(dice.Below(3)));
    const std::vector<uint32_t> words = RandomMask(size, dice);
    const Mask mask = dice.Chance(0.3) ? Mask(words) : std::nullopt;
    const size_t room = dice.OneOf<size_t>({4, internal::kTokensPerMessage});
    SCOPED_TRACE(std::to_string(seed) + " " + ToJson(options));

    Ids prompt = RandomText(favourites, dice.Below(30), dice);
    if (dice.Chance(0.2))
      std::ranges::replace(prompt, favourites.back(), dice.OneOf({INT32_MIN, 6000}));
    Sampler sampler = Make(options, prompt);
    for (int step = 0; step < 4; ++step) {
      const size_t ranks = 1 + dice.Below(dice.OneOf<size_t>({2, 8, 64}));
      size_t rounds = 0;
      const auto got = Inquire(sampler, row.logits(), mask, RandomSplit(values.size(), ranks, dice),
                               room, rounds);
      const bool raises = options.repetition_penalty < 1 || options.frequency_penalty < 0 ||
                          options.presence_penalty < 0;
      const size_t repeats = NeedsTheWholeRow(sampler, row.logits(), mask) ? 3 : raises;
      const auto wanted = sampler.Sample(row.logits(), mask);
      ASSERT_EQ(got.status().code(), wanted.status().code()) << got.status();
      ASSERT_EQ(got.value_or(-1), wanted.value_or(-1));
      ASSERT_TRUE(rounds <= 2 + repeats || room == 4 || options.top_p < 1) << rounds;
      drawn += got.ok();
      longest = std::max(longest, rounds);
    }
  }
  EXPECT_GT(drawn, 3 * Cases(5000));
  EXPECT_GT(longest, 5);
}

// std::barrier hangs with many threads in MinGW's GCC 12.
class Barrier {
 public:
  explicit Barrier(size_t count) : count_(count) {}

  void Wait() {
    std::unique_lock lock(mutex_);
    const size_t enough = (arrived_ / count_ + 1) * count_;
    if (++arrived_ == enough) all_here_.notify_all();
    all_here_.wait(lock, [&] { return arrived_ >= enough; });
  }

 private:
  size_t count_;
  size_t arrived_ = 0;
  std::mutex mutex_;
  std::condition_variable all_here_;
};

// A thread for each rank, with shared memory for a link.
class Cluster {
 public:
  struct Rank {
    Part part;
    std::vector<Sampler> samplers;
    std::vector<Slot> slots = {};
    absl::Status status = {};
    std::vector<size_t> sent = {};  // The messages of each round.
  };

  Cluster(const std::vector<Part>& parts, const std::vector<Sampler>& samplers) {
    for (const Part part : parts) ranks.push_back({part, samplers});
    for (Rank& rank : ranks) {
      for (Sampler& sampler : rank.samplers) rank.slots.push_back({&sampler});
    }
  }

  void Step(Logits rows) {
    Barrier everyone(ranks.size());
    std::vector<std::span<const std::byte>> board(ranks.size());
    std::vector<std::jthread> threads(ranks.size());
    for (size_t i = 0; i < ranks.size(); ++i) {
      threads[i] = std::jthread([&, i] {
        Rank& rank = ranks[i];
        rank.sent.clear();
        const auto gather = [&](std::span<const std::byte> mine, std::span<std::byte> all) {
          board[i] = mine;
          everyone.Wait();
          for (size_t j = 0; j < board.size(); ++j)
            std::ranges::copy(board[j], &all[j * mine.size()]);
          everyone.Wait();
          rank.sent.push_back(mine.size() / kShardMessageBytes);
          return absl::OkStatus();
        };
        rank.status = SampleShards(Columns(rows, rank.slots.size(), rank.part), rank.slots,
                                   {rank.part.offset, ranks.size(), gather});
      });
    }
  }

  // Of one row, on each rank.
  std::vector<absl::StatusOr<Token>> Tokens(size_t row) const {
    std::vector<absl::StatusOr<Token>> tokens;
    tokens.reserve(ranks.size());
    for (const Rank& rank : ranks) tokens.push_back(rank.slots[row].token);
    return tokens;
  }

  std::vector<Rank> ranks;
};

TEST(Shards, ABatchOfRealRowsOnUpTo64Threads) {
  Row rows;
  for (const Row& row : RealRows()) rows.insert(rows.end(), row.begin(), row.end());
  for (const size_t ranks : {1, 2, 7, 64}) {
    Dice dice(ranks);
    std::vector<Sampler> alone;
    while (alone.size() < RealRows().size())
      alone.push_back(Sized(std::ssize(RealRows()[0]), RandomPrefixCuts(dice)));
    Cluster cluster(RandomSplit(RealRows()[0].size(), ranks, dice), alone);
    for (int step = 0; step < 5; ++step) {
      cluster.Step(rows);
      for (size_t i = 0; i < alone.size(); ++i) {
        ASSERT_THAT(cluster.Tokens(i), Each(alone[i].Sample(RealRows()[i]).value()));
      }
      EXPECT_EQ(cluster.ranks[0].sent[0], alone.size());
    }
  }
}

TEST(Shards, CommonSettingsTakeOneRoundAndTopPTwo) {
  const std::vector<std::pair<Options, size_t>> settings = {
      {{.temperature = 0}, 1},
      {{.temperature = 0.8}, 1},
      {{.min_p = 0.05}, 1},
      {{.temperature = 0.8, .top_k = 64, .top_p = 0.95, .min_p = 0.05}, 1},
      {{.top_p = 0.9}, 2}};
  Dice dice(1);
  const Row& row = RealRows().back();
  for (auto [options, most] : settings) {
    options.seed = 1;
    Cluster cluster(RandomSplit(row.size(), 8, dice), {Sized(std::ssize(row), options)});
    size_t rounds = 0;
    for (int step = 0; step < 20; ++step) {
      cluster.Step(row);
      rounds = std::max(rounds, cluster.ranks[0].sent.size());
    }
    EXPECT_EQ(rounds, most) << ToJson(options);
  }
}

const std::vector<Part> kHalves = {{0, 2}, {2, 2}};

TEST(Shards, ABadRowOnOneRankFailsOnAllAndHarmsNoOther) {
  Cluster cluster(kHalves, {4, Sized(4, {.temperature = 0, .seed = 1})});
  cluster.Step(Row{1, 2, 3, NAN, -kInf, -kInf, 1, 2, -kInf, -kInf, -kInf, -kInf, 9, 1, 2, 3});
  EXPECT_THAT(cluster.Tokens(0), Each(Fails(kBadLogit, "rank 1: bad_logit: token 3 is NaN")));
  EXPECT_THAT(cluster.Tokens(1), Each(3));
  EXPECT_THAT(cluster.Tokens(2), Each(Fails(kNoCandidate, "no_candidate")));
  EXPECT_THAT(cluster.Tokens(3), Each(0));
  EXPECT_TRUE(cluster.ranks[0].samplers[0].output().empty());
}

TEST(Shards, WhatCannotWorkIsRefusedOnEveryRank) {
  const auto expect_refused = [](
                                  std::string_view why, const Options& options,
                                  const std::vector<Part>& parts = kHalves,
                                  const std::function<void(Cluster::Rank&)>& spoil = [](auto&) {}) {
    Cluster cluster(parts, {Sized(4, options)});
    spoil(cluster.ranks[1]);
    cluster.Step(Row{1, 2, 3, 4});
    EXPECT_THAT(cluster.Tokens(0), Each(IsRefused(why)));
  };
  expect_refused("typical_p", {.typical_p = 0.5});
  expect_refused("mirostat", {.mirostat = 2});
  expect_refused("dynatemp_range", {.dynatemp_range = 1});
  expect_refused("target_entropy", {.target_entropy = 1});
  expect_refused("no rank holds the ids 1 to 1", {}, {{0, 1}, {2, 2}});
  expect_refused("two ranks hold the id 2", {}, {{0, 3}, {2, 2}});
  expect_refused("the row is empty", {}, {{0, 0}, {0, 0}});
  expect_refused("fewer than vocab_size 5", {.vocab_size = 5});
  expect_refused("need vocab_size", {}, kHalves, [](auto& rank) { rank.samplers[0] = Make({}); });
  expect_refused("logprobs", {}, kHalves, [](auto& rank) { rank.slots[0].request.emplace(); });
  expect_refused("differ", {}, kHalves, [](auto& rank) { rank.samplers[0].Reset(); });
  static constexpr uint32_t kMask[] = {0b1110};
  expect_refused("differ", {.seed = 1}, kHalves, [](auto& rank) { rank.slots[0].mask = kMask; });
  expect_refused("differ", {}, kHalves, [](auto& rank) { rank.samplers[0].Push(1).IgnoreError(); });
  expect_refused("differ", {.seed = 1, .logit_bias = {{0, 1}}}, kHalves, [](auto& rank) {
    rank.samplers[0] = Sized(4, {.seed = 1, .logit_bias = {{0, 2}}});
  });
}

TEST(Shards, ARowIsSkippedByEveryRankOrByNone) {
  Cluster cluster(kHalves, {Sized(4), Sized(4, {.top_k = 1})});
  for (Cluster::Rank& rank : cluster.ranks) rank.slots[0].sampler = nullptr;
  cluster.Step(Row{NAN, NAN, NAN, NAN, 1, 2, 4, 3});
  EXPECT_THAT(cluster.Tokens(0), Each(-1));
  EXPECT_THAT(cluster.Tokens(1), Each(2));

  cluster.ranks[1].slots[1].sampler = nullptr;
  cluster.Step(Row{1, 2, 3, 4, 1, 2, 4, 3});
  EXPECT_THAT(cluster.Tokens(1)[0], IsRefused("rank 1: it skips this row"));
}

TEST(Shards, AMaskThatIsNotPackedIsRefused) {
  Sampler sampler = Make({.vocab_size = 1000});
  const std::vector<uint32_t> ones(1000, 1);
  std::vector<Slot> slots = {{&sampler, ones}};
  const Row row(1000, 0);
  const auto gather = [](std::span<const std::byte> mine, std::span<std::byte> all) {
    std::ranges::copy(mine, all.begin());
    return absl::OkStatus();
  };
  EXPECT_THAT(SampleShards({row.data(), 1, row.size(), DType::kFloat32}, slots, {0, 1, gather}),
              IsOk());
  EXPECT_THAT(slots[0].token, IsRefused("a bit for each token"));
}

TEST(Shards, ACollectiveThatFailsLateLeavesEverySamplerAsItWas) {
  Sampler quick = Sized(1000, {.temperature = 0});
  Sampler slow = Sized(1000, {.top_p = 0.9, .seed = 1});
  std::vector<Slot> slots = {{&quick}, {&slow}};
  const Row row(1000, 0);
  int rounds = 0;
  const auto gather = [&](std::span<const std::byte> mine, std::span<std::byte> all) {
    std::ranges::copy(mine, all.begin());
    return ++rounds < 2 ? absl::OkStatus() : absl::UnavailableError("the link is down");
  };
  const auto is_down = Fails(absl::StatusCode::kUnavailable, "down");
  EXPECT_THAT(SampleShards({row.data(), 2, row.size(), DType::kFloat32, 0}, slots, {0, 1, gather}),
              is_down);
  EXPECT_THAT(slots, Each(Field(&Slot::token, is_down)));
  EXPECT_TRUE(quick.output().empty() && slow.output().empty());
}

}  // namespace
}  // namespace kbt::testing
