// The kernels give the reference's tokens. The same tests run on host threads and on a GPU.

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
using gpu::Outcome;

struct Result {
  Outcome outcome;
  int64_t token;
  float logprob;
};

// Rows on the device, `gap` logits apart and as far from its alignment, with NaN between them.
class Device {
 public:
  Device(const std::vector<Logits>& rows, size_t gap,
         const std::optional<std::vector<uint32_t>>& masks = {})
      : logits_(LayOut(rows, gap)),
        masks_(masks.value_or(std::vector<uint32_t>())),
        tokens_(std::vector<int64_t>(rows.size(), -1)),
        logprobs_(std::vector<float>(rows.size())),
        outcomes_(std::vector(rows.size(), Outcome::kBadIndex)),
        workspace_(std::vector<char>(gpu::WorkspaceBytes(rows.size(), rows[0].size()), '\xFF')),
        step{.logits = {logits_.data() + gap * WidthOf(rows[0]), rows.size(), rows[0].size(),
                        rows[0].dtype(), static_cast<ptrdiff_t>(rows[0].size() + gap)},
             .tokens = tokens_.data(),
             .logprobs = logprobs_.data(),
             .outcomes = outcomes_.data(),
             .workspace = workspace_.data(),
             .workspace_bytes = gpu::WorkspaceBytes(rows.size(), rows[0].size()),
             .masks = masks ? masks_.data() : nullptr,
             .mask_count = masks ? rows.size() : 0,
             .mask_words = masks ? masks->size() / rows.size() : 0} {}

  // Gives each sampler a slot. Row i is for sampler i, unless `slot_of_row` says otherwise.
  void Admit(std::span<const Sampler> samplers, size_t columns, std::optional<Scale> scale = {},
             std::vector<int32_t> slot_of_row = {}) {
    std::vector<gpu::Settings> settings;
    std::vector<uint64_t> digests;
    for (const Sampler& sampler : samplers) {
      const gpu::PackedSampler slot = gpu::Pack(sampler, columns, scale).value();
      if (slot_of_row.size() == settings.size())
        slot_of_row.push_back(static_cast<int32_t>(settings.size()));
      settings.push_back(slot.settings);
      digests.push_back(slot.digest);
    }
    step.slots = slots_.emplace(slot_of_row).data();
    step.settings = settings_.emplace(settings).data();
    step.digests = digests_.emplace(digests).data();
    step.slot_count = samplers.size();
  }

  // Samples, and advances the slots.
  std::vector<Result> Run() {
    EXPECT_THAT(gpu::Sample(step), IsOk());
    EXPECT_THAT(gpu::Advance({step.tokens, step.logits.rows(), 1, step.slots,
                              const_cast<uint64_t*>(step.digests), step.slot_count}),
                IsOk());
    std::vector<Result> results(step.logits.rows());
    for (size_t i = 0; i < results.size(); ++i)
      results[i] = {outcomes_.Read()[i], tokens_.Read()[i], logprobs_.Read()[i]};
    return results;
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
  DeviceArray<int64_t> tokens_;
  DeviceArray<float> logprobs_;
  DeviceArray<Outcome> outcomes_;
  DeviceArray<char> workspace_;
  std::optional<DeviceArray<int32_t>> slots_;
  std::optional<DeviceArray<gpu::Settings>> settings_;
  std::optional<DeviceArray<uint64_t>> digests_;

 public:
  gpu::SampleCall step;
};

Outcome OutcomeOf(const absl::Status& status) {
  return status.ok()                     ? Outcome::kDrawn
         : status.code() == kBadLogit    ? Outcome::kBadLogit
         : status.code() == kNoCandidate ? Outcome::kNoCandidate
                                         : Outcome::kWrongShape;
}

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
    device.Admit({&sampler, 1}, row.size(), scale);
    const absl::StatusOr<Token> wanted =
        scale ? sampler.Sample(row, c.mask, {*scale}, logprobs) : sampler.Sample(row, c.mask);
    const Result result = device.Run()[0];
    EXPECT_EQ(result.outcome, OutcomeOf(wanted.status()));
    if (!wanted.ok() || ::testing::Test::HasFailure()) break;
    const internal::Reference::Drawn step = reference.Sample(row, c.mask).value();
    EXPECT_EQ(result.token, step.token);
    if (scale == Scale::kFinal)
      logprobs.logprob = std::log(step.kept.probabilities[logprobs.rank - 1]);
    // The scan sums the raw and tempered scales in float32, and any logprob is then rounded to
    // that.
    const double error = (scale == Scale::kFinal ? 1e-9 : 1e-6) - 0x1p-24 * logprobs.logprob;
    EXPECT_THAT(double{result.logprob},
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

TEST(Kernels, HistoriesMasksAndPadding) {
  CheckCases(ExpectSameSteps, 800, 4, [](uint64_t, Dice& dice) {
    const size_t size = AwkwardSize(dice) % 1100 + 1;
    const Options cuts = RandomPrefixCuts(dice);
    Case c = EditedCase(size, cuts, dice);
    const int64_t vocab_size = c.options.vocab_size;
    c.options = cuts;  // A GPU takes no edits.
    c.options.vocab_size = vocab_size;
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
    samplers.push_back(Make(RandomPrefixCuts(dice), {i, 2 * i}));
    for (size_t w = 0; w < kWords; ++w) masks.push_back(i == 7 ? 0 : dice.Word() | 1);
  }
  rows[3][32] = NAN;
  Device device({rows.begin(), rows.end()}, 3, masks);
  device.Admit(samplers, kColumns);
  const std::vector<Result> results = device.Run();
  for (size_t i = 0; i < rows.size(); ++i) {
    const auto wanted = samplers[i].Peek(rows[i], std::span(masks).subspan(i * kWords, kWords));
    EXPECT_EQ(results[i].token, wanted.value_or(-1));
    EXPECT_EQ(results[i].outcome, OutcomeOf(wanted.status()));
  }
  EXPECT_EQ(results[3].outcome, Outcome::kBadLogit);
  EXPECT_EQ(results[7].outcome, Outcome::kNoCandidate);
}

TEST(Slots, StepsNeedNoWordFromTheHost) {
  constexpr size_t kColumns = 700;
  Dice dice(2);
  const std::vector<int32_t> slot_of_row = {2, -1, 0, 1};
  std::vector<Row> rows(slot_of_row.size());
  for (Row& row : rows) row = MakeRow(Shape::kFlat, kColumns, dice);
  std::vector<Sampler> samplers = {Make(RandomPrefixCuts(dice), {0}),
                                   Make(RandomPrefixCuts(dice), {1}),
                                   Make(RandomPrefixCuts(dice), {2})};
  Device device({rows.begin(), rows.end()}, 0);
  device.Admit(samplers, kColumns, {}, slot_of_row);
  for (int i = 0; i < 5; ++i) {
    const std::vector<Result> results = device.Run();
    for (size_t row = 0; row < rows.size(); ++row) {
      const int32_t slot = slot_of_row[row];
      EXPECT_EQ(results[row].token, slot < 0 ? -1 : samplers[slot].Sample(rows[row]).value());
      EXPECT_EQ(results[row].outcome, slot < 0 ? Outcome::kSkipped : Outcome::kDrawn);
    }
  }
  device.step.mask_count = 1;
  EXPECT_THAT(gpu::Sample(device.step), IsRefused("masks is a null pointer"));
  device.step.masks = reinterpret_cast<const uint32_t*>(device.step.slots);
  EXPECT_THAT(gpu::Sample(device.step), IsRefused("there are 1 masks for 4 rows"));
}

TEST(Slots, OneThatComesAgainOrHasOnlyFiniteMasksDrawsNothing) {
  const std::vector<Row> rows = {
      {0, 9, 0}, {0, 9, 0}, {-1e9f, -1e9f, -1e9f}, {-1e6f, -9e5f, -1e6f}};
  const std::vector<Sampler> samplers(3, Make({.temperature = 0}));
  Device device({rows.begin(), rows.end()}, 0);
  device.Admit(samplers, 3, {}, {0, 0, 1, 2});
  const std::vector<Result> results = device.Run();
  EXPECT_EQ(results[1].outcome, Outcome::kRepeatedSlot);
  EXPECT_EQ(results[2].outcome, Outcome::kNoCandidate);
  for (size_t i = 0; i < 4; ++i) EXPECT_EQ(results[i].token, i % 3 == 0 ? 1 : -1);
}

TEST(Refusals, NameTheirCause) {
  const Row row = {3, 1, 0.2f};
  const auto pack = [&](const Options& options) { return gpu::Pack(Make(options), 3).status(); };
  EXPECT_THAT(pack({.typical_p = 0.5}), IsRefused("typical_p is not offered on a GPU"));
  EXPECT_THAT(pack({.target_entropy = 1}), IsRefused("target_entropy"));
  EXPECT_THAT(pack({.mask_floor = -1e4}), IsRefused("mask_floor"));
  EXPECT_THAT(pack({.watermark_key = "k"}), IsRefused("watermark_key is not offered"));
  EXPECT_THAT(pack({.vocab_size = 4}), IsRefused("fewer than vocab_size 4"));
  EXPECT_THAT(pack({.logit_bias = {{1, 1}}}), IsRefused("logit_bias is not offered"));
  EXPECT_THAT(pack({.eos_token_ids = {1}, .min_length = 2}), IsRefused("min_length is not"));
  EXPECT_THAT(pack(ReadOptions("{}", Dialect::kLlamaCpp).value()), IsOk());  // Windows, no edit.

  const Sampler sampler = Make({});
  Device device({row}, 0);
  device.Admit({&sampler, 1}, 4);
  EXPECT_EQ(device.Run()[0].outcome, Outcome::kWrongShape);
  --device.step.workspace_bytes;
  EXPECT_THAT(gpu::Sample(device.step), IsRefused("the workspace has 19 bytes, and needs 20"));
  device.step.settings = nullptr;
  EXPECT_THAT(gpu::Sample(device.step), IsRefused("settings is a null pointer"));
}

}  // namespace
}  // namespace kbt::testing
