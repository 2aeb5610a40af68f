// Batches and drafts give the tokens of plain sampling.

#include <algorithm>
#include <atomic>
#include <thread>

#include "sampler/batch.h"
#include "sampler/dialects.h"
#include "sampler/saved.h"
#include "tests/support/cases.h"
#include "tests/support/testing.h"

namespace kbt::testing {
namespace {

using ::testing::Each;
using ::testing::ElementsAre;
using ::testing::ElementsAreArray;
using ::testing::Field;

Executor OnThreads(size_t threads) {
  return [=](size_t count, const std::function<void(size_t)>& task) {
    std::atomic<size_t> next = 0;
    std::vector<std::jthread> pool(threads);
    for (std::jthread& thread : pool) {
      thread = std::jthread([&] {
        for (size_t i; (i = next++) < count;) task(i);
      });
    }
  };
}

// Rows of any shape, with NaN in the gaps between them.
struct Rows {
  Rows(size_t count, size_t size, Dice& dice) : size(size), stride(size + dice.Below(9)) {
    for (size_t i = 0; i < count; ++i) {
      const Row row = MakeRow(static_cast<Shape>(dice.Below(kShapes)), size, dice);
      values.insert(values.end(), row.begin(), row.end());
      values.resize((i + 1) * stride, NAN);
    }
  }
  LogitMatrix From(size_t first, size_t count) const {
    return {&values[first * stride], count, size, DType::kFloat32, static_cast<ptrdiff_t>(stride)};
  }
  Logits operator[](size_t i) const { return std::span(values).subspan(i * stride, size); }

  size_t size;
  size_t stride;
  Row values;
};

Sampler RandomSampler(Logits row, Dice& dice) {
  const Ids favourites = Favourites(row, row.size(), dice);
  Options options = RandomStages(dice, 0.15);
  AddRandomEdits(options, favourites, dice);
  return Make(options, RandomText(favourites, dice.Below(20), dice));
}

TEST(Batch, TokensDependOnNeitherSizeNorOrderNorThreads) {
  size_t drawn = 0;
  size_t failed = 0;
  for (uint64_t seed = 0; seed < Cases(60) && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    Dice dice(seed);
    const size_t count = 1 + dice.Below(24);
    Rows rows(count, 1 + dice.Below(3000), dice);
    const std::vector<uint32_t> words = RandomMask(rows.size, dice);
    std::vector<Sampler> alone;
    while (alone.size() < count) alone.push_back(RandomSampler(rows[alone.size()], dice));
    rows.values[dice.Below(rows.values.size())] = NAN;
    std::vector<Sampler> batched = alone;

    for (int step = 0; step < 4; ++step) {
      const size_t first = dice.Below(count);
      const bool backwards = dice.Chance(0.5);
      std::vector<Slot> slots(1 + dice.Below(count - first));
      const auto index = [&](size_t i) { return first + (backwards ? slots.size() - 1 - i : i); };
      for (size_t i = 0; i < slots.size(); ++i) {
        slots[i].sampler = &batched[index(i)];
        if (dice.Chance(0.3)) slots[i].mask = words;
        if (dice.Chance(0.3)) slots[i].request = {.scale = Scale::kFinal, .top = 3};
      }
      const LogitMatrix matrix(rows[index(0)].data(), slots.size(), rows.size, DType::kFloat32,
                               static_cast<ptrdiff_t>(rows.stride) * (backwards ? -1 : 1));
      ASSERT_THAT(SampleBatch(matrix, slots, step == 0 ? Executor() : OnThreads(size_t{2} * step)),
                  IsOk());

      for (size_t i = 0; i < slots.size(); ++i) {
        Logprobs logprobs;
        const auto wanted = alone[index(i)].Sample(rows[index(i)], slots[i].mask,
                                                   {.scale = Scale::kFinal, .top = 3}, logprobs);
        ASSERT_EQ(slots[i].token, wanted);
        ++(wanted.ok() ? drawn : failed);
        if (!wanted.ok() || !slots[i].request) continue;
        EXPECT_EQ(slots[i].logprobs.logprob, logprobs.logprob);
        EXPECT_EQ(slots[i].logprobs.top.size(), logprobs.top.size());
      }
    }
    for (size_t i = 0; i < count; ++i) EXPECT_EQ(Save(batched[i]), Save(alone[i]));
  }
  EXPECT_GT(drawn, 3 * failed);
  EXPECT_GT(failed, 0);
}

TEST(Batch, AMalformedOneDrawsNothing) {
  const Row row = {1, 2, 3};
  const LogitMatrix thrice(row.data(), 3, 3, DType::kFloat32, 0);
  Sampler a = Make({});
  Sampler b = Make({});
  std::vector<Slot> slots = {{&a}, {&b}, {&a}};
  EXPECT_THAT(SampleBatch(thrice, slots), IsRefused("rows 0 and 2 have the same sampler"));
  EXPECT_THAT(slots, Each(Field(&Slot::token, IsRefused("same sampler"))));
  slots.pop_back();
  EXPECT_THAT(SampleBatch(thrice, slots), IsRefused("2 samplers for 3 rows"));
  EXPECT_THAT(SampleBatch({nullptr, 2, 3, DType::kFloat32}, slots), IsOk());
  EXPECT_THAT(slots, Each(Field(&Slot::token, IsRefused("null pointer"))));
  EXPECT_TRUE(a.output().empty() && b.output().empty());
  EXPECT_THAT(SampleBatch({nullptr, 0, 3, DType::kFloat32}, {}), IsOk());
}

TEST(Batch, ANullSamplerSkipsItsRowUnread) {
  const Row rows = {NAN, NAN, 0, 99, NAN, NAN};
  Sampler sampler = Make({});
  std::vector<Slot> slots = {{nullptr}, {&sampler}, {nullptr}};
  ASSERT_THAT(SampleBatch({rows.data(), 3, 2, DType::kFloat32}, slots), IsOk());
  for (size_t i = 0; i < 3; ++i) EXPECT_EQ(slots[i].token.value_or(-2), i == 1 ? 1 : -1);
}

TEST(Batch, ARowThatTheExecutorSkipsKeepsNoOldToken) {
  const Row row = {1, 2, 3};
  const LogitMatrix twice(row.data(), 2, 3, DType::kFloat32, 0);
  Sampler a = Make({});
  Sampler b = Make({});
  std::vector<Slot> slots = {{&a}, {&b}};
  ASSERT_THAT(SampleBatch(twice, slots), IsOk());
  ASSERT_THAT(SampleBatch(twice, slots, [](size_t, const auto& task) { task(0); }), IsOk());
  EXPECT_THAT(slots[0].token, IsOk());
  EXPECT_THAT(slots[1].token, IsRefused("did not run"));
}

TEST(Verify, TheTextIsThatOfPlainSamplingWhateverTheDraft) {
  size_t accepted = 0;
  size_t rejected = 0;
  for (uint64_t seed = 0; seed < Cases(400) && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    Dice dice(seed);
    constexpr size_t kLength = 12;
    const Rows rows(kLength, 1 + dice.Below(600), dice);
    const std::vector<uint32_t> words = RandomMask(rows.size, dice);
    std::vector<Mask> masks(kLength);
    for (Mask& mask : masks) mask = dice.Chance(0.2) ? Mask(words) : std::nullopt;
    Sampler speculating = RandomSampler(rows[0], dice);
    std::vector<Sampler> plain = {speculating};  // After each token.
    std::vector<Logprobs> wanted(kLength);
    for (size_t i = 0; i < kLength; ++i) {
      Sampler next = plain.back();
      if (!next.Sample(rows[i], masks[i], {.scale = Scale::kFinal}, wanted[i]).ok()) break;
      plain.push_back(next);
    }
    const std::span<const Token> text = plain.back().output();

    for (size_t at = 0; at < text.size(); at = speculating.output().size()) {
      Ids draft(dice.Below(std::min<size_t>(6, text.size() - at)));
      for (size_t i = 0; i < draft.size(); ++i) {
        draft[i] = dice.Chance(0.7) ? text[at + i] : static_cast<Token>(dice.Below(rows.size));
      }
      const size_t agreed = std::min(
          std::ranges::mismatch(draft, text.subspan(at)).in1 - draft.begin(),
          std::ranges::find_first_of(draft, speculating.options().eos_token_ids) - draft.begin());
      const LogitMatrix matrix = rows.From(at, draft.size() + 1);
      const auto own_masks = std::span(masks).subspan(at, matrix.rows());
      std::vector<Logprobs> logprobs(matrix.rows());
      const auto emitted = seed % 2 ? speculating.Verify(matrix, draft, own_masks)
                                    : speculating.Verify(matrix, draft, own_masks,
                                                         {.scale = Scale::kFinal}, logprobs);
      ASSERT_THAT(emitted.value(), ElementsAreArray(text.subspan(at, agreed + 1)));
      ASSERT_EQ(Save(speculating), Save(plain[at + agreed + 1]));
      for (size_t i = 0; seed % 2 == 0 && i <= agreed; ++i) {
        EXPECT_EQ(logprobs[i].logprob, wanted[at + i].logprob);
      }
      accepted += agreed;
      rejected += agreed < draft.size();
    }
  }
  EXPECT_GT(accepted, Cases(400));
  EXPECT_GT(rejected, Cases(400) / 2);
}

TEST(Verify, AnErrorUndoesItAllUnlessTheDraftNeverGetsThere) {
  const Row values = {0, 9, 0, 0, 9, 0, 0, NAN, 0};
  const LogitMatrix rows(values.data(), 3, 3, DType::kFloat32);
  Sampler sampler = Make({.seed = 1, .mirostat = 2});
  ASSERT_THAT(sampler.Peek(rows[0]), IsOk());
  const std::string before = Save(sampler);
  EXPECT_THAT(sampler.Verify(rows, Ids{1, 1}), Fails(kBadLogit, "row 2: bad_logit: token 1"));
  EXPECT_THAT(sampler.Verify(rows, Ids{1}), IsRefused("needs 2 rows; got 3"));
  EXPECT_EQ(Sampler(sampler).Verify(rows, Ids{3, -1}).value().size(), 1);
  EXPECT_THAT(sampler.Verify(rows, Ids{1, 0}, std::vector<Mask>(2)), IsRefused("2 masks"));
  EXPECT_THAT(sampler.Verify(rows, Ids{1, 0}, {}, {}, {}), IsRefused("room"));
  EXPECT_EQ(Save(sampler), before);
  EXPECT_THAT(sampler.Verify(rows, Ids{1, 0}).value(), ElementsAre(1, 1));
}

TEST(Verify, TheDraftMayViewTheSamplersOwnHistory) {
  const Row row = {0, 9};
  Sampler sampler = Make({.temperature = 0}, {1, 1, 1, 1});
  EXPECT_THAT(sampler.Verify({row.data(), 5, 2, DType::kFloat32, 0}, sampler.prompt()).value(),
              ElementsAre(1, 1, 1, 1, 1));
}

}  // namespace
}  // namespace kbt::testing
