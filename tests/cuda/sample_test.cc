// The kernels give the reference's tokens. The same tests run on host threads and on a GPU.

#include "sampler/cuda/sample.h"

#include "sampler/cuda/slots.h"
#include "sampler/dialects.h"
#include "tests/cuda/memory.h"
#include "tests/reference/reference.h"
#include "tests/support/cases.h"
#include "tests/support/close_calls.h"
#include "tests/support/testing.h"

namespace kbt::testing {
namespace {

namespace gpu = experimental::cuda;
using gpu::Result;

std::vector<std::byte> PlanFor(const std::vector<const Sampler*>& samplers, size_t columns,
                               std::optional<Scale> scale = {}) {
  std::vector<std::byte> plan;
  EXPECT_THAT(gpu::Prepare(samplers, columns, scale, plan), IsOk());
  return plan;
}

// Rows on the device, `gap` logits apart and as far from its alignment, with NaN between them.
class Device {
 public:
  Device(const std::vector<Logits>& rows, size_t gap,
         const std::optional<std::vector<uint32_t>>& masks = {})
      : logits_(LayOut(rows, gap)),
        masks_(masks.value_or(std::vector<uint32_t>())),
        results_(std::vector<Result>(rows.size())),
        workspace_(std::vector<char>(gpu::WorkspaceBytes(rows.size(), rows[0].size()), '\xFF')),
        call{.logits = {logits_.data() + gap * WidthOf(rows[0]), rows.size(), rows[0].size(),
                        rows[0].dtype(), static_cast<ptrdiff_t>(rows[0].size() + gap)},
             .results = results_.data(),
             .workspace = workspace_.data(),
             .workspace_bytes = gpu::WorkspaceBytes(rows.size(), rows[0].size()),
             .masks = masks ? masks_.data() : nullptr,
             .mask_words = masks ? masks->size() / rows.size() : 0} {}

  std::vector<Result> Run(const std::vector<std::byte>& plan) {
    const DeviceArray<std::byte> copy(plan);
    call.plan = copy.data();
    EXPECT_THAT(gpu::Launch(call), IsOk());
    return results_.Read();
  }

 private:
  static size_t WidthOf(Logits row) { return row.dtype() == DType::kFloat32 ? 4 : 2; }

  static std::vector<char> LayOut(const std::vector<Logits>& rows, size_t gap) {
    std::vector<char> bytes;
    for (const Logits row : rows) {
      const auto* data = static_cast<const char*>(row.data());
      bytes.insert(bytes.end(), gap * WidthOf(row), '\xFF');
      bytes.insert(bytes.end(), data, data + row.size() * WidthOf(row));
    }
    return bytes;
  }

  DeviceArray<char> logits_;
  DeviceArray<uint32_t> masks_;
  DeviceArray<Result> results_;
  DeviceArray<char> workspace_;

 public:
  gpu::Call call;
};

// Returns how many tokens were drawn. The CPU's logprobs have their own test against the reference.
size_t ExpectSameSteps(const Case& c, size_t steps, Dice& dice) {
  const Logits row = c.row.logits();
  SCOPED_TRACE(ToJson(c.options) + ", size " + std::to_string(row.size()));
  Device device({row}, dice.OneOf<size_t>({0, 0, 1, 4}), c.mask);
  internal::Reference reference(c.options, c.prompt);
  Sampler sampler = Make(c.options, c.prompt);
  while (sampler.output().size() < steps) {
    const auto scale = dice.OneOf<std::optional<Scale>>(
        {std::nullopt, Scale::kRaw, Scale::kTempered, Scale::kFinal});
    Logprobs logprobs;
    logprobs.logprob = NAN;
    const absl::Status wanted =
        (scale ? sampler.Peek(row, c.mask, {*scale}, logprobs) : sampler.Peek(row, c.mask))
            .status();
    const Result result = device.Run(PlanFor({&sampler}, row.size(), scale))[0];
    EXPECT_EQ(gpu::Record(sampler, result).status().code(), wanted.code());
    if (result.outcome != gpu::Outcome::kDrawn || ::testing::Test::HasFailure()) break;
    EXPECT_EQ(result.token, reference.Sample(row, c.mask).value().token);
    // The scan sums the raw and tempered scales in float32.
    const double error = (scale == Scale::kFinal ? 1e-9 : 1e-6) - 1e-9 * logprobs.logprob;
    EXPECT_THAT(result.logprob,
                ::testing::NanSensitiveDoubleNear(logprobs.logprob, scale ? error : 0));
  }
  return sampler.output().size();
}

TEST(Kernels, CutsOnEveryShape) {
  CheckCases(ExpectSameSteps, 1500, 2, [](uint64_t seed, Dice& dice) {
    const Row row = MakeRow(static_cast<Shape>(seed % kShapes), AwkwardSize(dice), dice);
    return Case{InAnyType(row, dice), RandomPrefixCuts(dice)};
  });
}

TEST(Kernels, EditsHistoriesMasksAndPadding) {
  CheckCases(ExpectSameSteps, 800, 4, [](uint64_t, Dice& dice) {
    const size_t size = AwkwardSize(dice) % 1100 + 1;
    Case c = EditedCase(size, RandomPrefixCuts(dice), dice);
    c.options.mask_floor.reset();  // A GPU refuses both.
    c.options.watermark_key.reset();
    return c;
  });
}

TEST(Kernels, LongRows) {
  CheckCases(ExpectSameSteps, 60, 2, [](uint64_t seed, Dice& dice) {
    const Row row = seed % 2 ? RealRows()[dice.Below(RealRows().size())]
                             : MakeRow(static_cast<Shape>(seed / 2 % kShapes), 70'000, dice);
    return Case{InAnyType(row, dice), RandomPrefixCuts(dice)};
  });
}

TEST(Kernels, CloseCalls) {
  CheckCases(ExpectSameSteps, 500, 1, [](uint64_t seed, Dice& dice) {
    return seed % 2 ? PhotoFinish(dice) : EdgeOfTheNucleus(dice);
  });
}

// On both sides of each margin below which float32 gives way to double.
TEST(Kernels, NearCalls) {
  CheckCases(ExpectSameSteps, 600, 1, [](uint64_t seed, Dice& dice) {
    const double gap = std::pow(10, dice.Between(-7, -3));
    return seed % 2 ? PhotoFinish(dice, gap) : EdgeOfTheNucleus(dice, gap);
  });
}

TEST(Kernels, TeamsOfAGpusSize) {
  setenv("KBT_FULL_TEAMS", "1", 1);
  CheckCases(ExpectSameSteps, 10, 1, [](uint64_t seed, Dice& dice) {
    return Case{InAnyType(MakeRow(Shape::kReal, 3000, dice), dice),
                {.top_k = static_cast<int64_t>(seed % 3 * 10), .top_p = 0.9, .seed = seed}};
  });
  unsetenv("KBT_FULL_TEAMS");
}

TEST(Batch, RowsHaveTheirOwnSettingsMasksAndOutcomes) {
  constexpr size_t kColumns = 640;
  constexpr size_t kWords = kColumns / 32;
  Dice dice(1);
  std::vector<Row> rows;
  std::vector<Sampler> samplers;
  std::vector<uint32_t> masks;
  for (int i = 0; i < 40; ++i) {
    rows.push_back(MakeRow(Shape::kFlat, kColumns, dice));
    Options options = RandomPrefixCuts(dice);
    options.logit_bias = {{i, 5}};
    options.repetition_penalty = 1.3;
    samplers.push_back(Make(options, {i, 2 * i}));
    for (size_t w = 0; w < kWords; ++w) masks.push_back(i == 7 ? 0 : dice.Word() | 1);
  }
  rows[3][32] = NAN;
  std::vector<const Sampler*> pointers(samplers.size());
  std::ranges::transform(samplers, pointers.begin(), [](const Sampler& s) { return &s; });
  const std::vector<Result> results =
      Device({rows.begin(), rows.end()}, 3, masks).Run(PlanFor(pointers, kColumns));
  for (size_t i = 0; i < rows.size(); ++i) {
    EXPECT_EQ(results[i].token,
              samplers[i].Peek(rows[i], std::span(masks).subspan(i * kWords, kWords)).value_or(-1));
    EXPECT_EQ(results[i].token_or_zero, std::max(results[i].token, 0));
    EXPECT_EQ(results[i].length, results[i].token < 0 ? 2 : 3);
  }
  EXPECT_THAT(gpu::Record(samplers[3], results[3]), Fails(kBadLogit, "NaN"));
  EXPECT_THAT(gpu::Record(samplers[7], results[7]), Fails(kNoCandidate, "no_candidate"));
  EXPECT_THAT(gpu::Record(samplers[0], results[1]), IsRefused("does not follow"));
  EXPECT_THAT(gpu::Record(samplers[0], results[0]), IsOk());
  EXPECT_THAT(gpu::Record(samplers[0], results[0]), IsRefused("does not follow"));
}

TEST(Chain, OnePlanGivesTheSamplersTokensOrSaysThatItIsStale) {
  constexpr size_t kLasting = 2;
  const Options edits[] = {
      {.logit_bias = {{0, 2}}, .allowed_token_ids = Ids{0, 1, 2}},
      {.sequence_bias = {{{1}, 2}}, .banned_sequences = {{2}}},
      {.sequence_bias = {{{0, 1}, 2}}},
      {.banned_sequences = {{0, 1}}},
      {.banned_first_token_ids = {0}},
      {.no_repeat_ngram_size = 2},
      {.eos_token_ids = {0}, .min_length = 2},
      {.repetition_penalty = 2},
      {.frequency_penalty = 1},
      {.presence_penalty = 1},
      {.dry_multiplier = 1},
  };
  for (uint64_t seed = 0; seed < std::size(edits); ++seed) {
    SCOPED_TRACE(seed);
    Dice dice(seed);
    const Row row = MakeRow(Shape::kFlat, 6, dice);
    Options options = edits[seed];
    options.seed = seed;
    Sampler sampler = Make(options);
    const std::vector<std::byte> plan = PlanFor({&sampler}, row.size());
    Device device({row}, 0);
    for (int step = 0; step < 8; ++step, device.call.previous = device.call.results) {
      const Token wanted = sampler.Peek(row).value();
      const absl::StatusOr<Token> token = gpu::Record(sampler, device.Run(plan)[0]);
      if (step == 0 || seed < kLasting) {
        EXPECT_EQ(token.value_or(-1), wanted);
      } else {
        EXPECT_THAT(token, IsRefused("stale"));
      }
    }
  }
}

TEST(Slots, StepsNeedNoWordFromTheHost) {
  constexpr size_t kColumns = 700;
  Dice dice(2);
  const std::vector<int32_t> slot_of_row = {2, -1, 0, 1};
  std::vector<Row> rows(slot_of_row.size());
  for (Row& row : rows) row = MakeRow(Shape::kFlat, kColumns, dice);
  std::vector<Sampler> samplers;
  std::vector<gpu::Settings> packed;
  std::vector<uint64_t> starts;
  for (int slot = 0; slot < 3; ++slot) {
    samplers.push_back(Make(RandomPrefixCuts(dice), {slot}));
    const gpu::Slot made = gpu::Pack(samplers.back(), kColumns).value();
    packed.push_back(made.settings);
    starts.push_back(made.digest);
  }
  const Device device({rows.begin(), rows.end()}, 0);
  const DeviceArray<int32_t> slots(slot_of_row);
  const DeviceArray<gpu::Settings> settings(packed);
  const DeviceArray<uint64_t> digests(starts);
  const DeviceArray<int64_t> tokens(std::vector<int64_t>(rows.size(), -1));
  const DeviceArray<gpu::Outcome> outcomes(std::vector(rows.size(), gpu::Outcome::kNotRun));
  gpu::Step step = {.logits = device.call.logits,
                    .slots = slots.data(),
                    .settings = settings.data(),
                    .digests = digests.data(),
                    .slot_count = samplers.size(),
                    .tokens = tokens.data(),
                    .outcomes = outcomes.data(),
                    .workspace = device.call.workspace,
                    .workspace_bytes = device.call.workspace_bytes};
  for (int i = 0; i < 5; ++i) {
    ASSERT_THAT(gpu::Sample(step), IsOk());
    ASSERT_THAT(gpu::Advance({tokens.data(), rows.size(), 1, slots.data(), digests.data(), 3}),
                IsOk());
    for (size_t row = 0; row < rows.size(); ++row) {
      const int32_t slot = slot_of_row[row];
      EXPECT_EQ(tokens.Read()[row], slot < 0 ? 0 : samplers[slot].Sample(rows[row]).value());
      EXPECT_EQ(outcomes.Read()[row], slot < 0 ? gpu::Outcome::kSkipped : gpu::Outcome::kDrawn);
    }
  }
  step.mask_count = 1;
  EXPECT_THAT(gpu::Sample(step), IsRefused("masks is a null pointer"));
  step.masks = reinterpret_cast<const uint32_t*>(slots.data());
  EXPECT_THAT(gpu::Sample(step), IsRefused("there are 1 masks for 4 rows"));
}

TEST(Refusals, NameTheirCause) {
  const Row row = {3, 1, 0.2f};
  std::vector<std::byte> plan;
  const auto prepare = [&](const Options& options) {
    const Sampler sampler = Make(options);
    return gpu::Prepare(std::vector{&sampler}, row.size(), {}, plan);
  };
  EXPECT_THAT(prepare({.typical_p = 0.5}), IsRefused("row 0: typical_p is not offered on a GPU"));
  EXPECT_THAT(prepare({.target_entropy = 1}), IsRefused("target_entropy"));
  EXPECT_THAT(prepare({.mask_floor = -1e4}), IsRefused("mask_floor"));
  EXPECT_THAT(prepare({.watermark_key = "k"}), IsRefused("watermark_key is not offered"));
  EXPECT_THAT(prepare({.vocab_size = 4}), IsRefused("fewer than vocab_size 4"));
  EXPECT_THAT(prepare({.logit_bias = {{3, 1}}}), IsRefused("logit_bias has token 3"));

  Sampler sampler = Make({});
  Device device({row}, 0);
  for (const auto& unfit : {plan, PlanFor({&sampler}, 4), PlanFor({&sampler, &sampler}, 3)})
    EXPECT_THAT(gpu::Record(sampler, device.Run(unfit)[0]), IsRefused("another number"));
  --device.call.workspace_bytes;
  EXPECT_THAT(gpu::Launch(device.call), IsRefused("the workspace has 19 bytes, and needs 20"));
  device.call.plan = nullptr;
  EXPECT_THAT(gpu::Launch(device.call), IsRefused("plan is a null pointer"));
}

}  // namespace
}  // namespace kbt::testing
