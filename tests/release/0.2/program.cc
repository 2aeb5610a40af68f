// Touches what this release added to the C++ API, and opens what it stored.

#include <algorithm>
#include <cmath>
#include <fstream>
#include <iostream>

#include "sampler/dialects.h"
#include "sampler/head/head.h"
#include "sampler/provenance/replay.h"
#include "sampler/provenance/watermark.h"
#include "sampler/sampler.h"
#include "sampler/saved.h"
#include "sampler/two_token/calibration.h"
#include "sampler/version.h"

namespace {

using Ids = std::vector<kbt::Token>;

int failures = 0;
#define EXPECT(condition) (void)((condition) || (++failures, std::cerr << #condition "\n"))

bool Near(double a, double b) { return std::abs(a - b) < 1e-5; }

std::string Stored(const std::string& name) {
  std::ifstream file("tests/release/0.2/" + name);
  return {std::istreambuf_iterator<char>(file), {}};
}

const std::vector<float> kRow = {3, 1, 0.2f, 2, 2.5f};

void OptionsKeepTheirOrderAndDefaults() {
  const kbt::Options added = {.target_entropy = {},
                              .mask_floor = {},
                              .skips_absent_ids = false,
                              .dry_before_penalties = false,
                              .dry_breaker_sets = {},
                              .reasoning_budget = -1,
                              .reasoning_start = {},
                              .reasoning_end = {},
                              .reasoning_message = {},
                              .watermark_key = {}};
  EXPECT(added == kbt::Options());
  const kbt::Reading reading = kbt::ReadRequest(R"({"model": "m"})", kbt::Dialect::kOpenAi).value();
  EXPECT(reading.passed_over == std::vector<std::string>{"model"});
  EXPECT(kbt::MergeRequest(added, R"({"top_k": 3})")->options.top_k == 3);
}

void Sampling() {
  kbt::Sampler parent = kbt::Sampler::Create({.top_p = 0.99, .seed = 2}).value();
  EXPECT(parent.Reset(Ids{1, 2}).ok());
  kbt::Sampler sampler = parent.Branch(3);
  EXPECT(kbt::UpdateOptions(sampler, R"({"temperature": 1.7})").ok());
  EXPECT(sampler.AppendPrompt(Ids{1}).ok());
  const kbt::Sampler start = sampler;

  const kbt::Head head =
      kbt::Head::Create(kbt::LogitMatrix(kRow.data(), 5, 1, kbt::DType::kFloat32), {.scale = 1})
          .value();
  const std::vector<float> state = {1};
  const kbt::LazyMask all_but_the_first = [](auto ids, auto allowed) {
    for (size_t i = 0; i < ids.size(); ++i) allowed[i] = ids[i] != 0;
  };
  const std::vector<uint32_t> bits = {0b11110};
  std::vector<kbt::Mask> masks;
  for (int i = 0; i < 4; ++i) {
    EXPECT(sampler.Sample(kRow).ok() && sampler.Sample(kRow, {.allows = all_but_the_first}).ok());
    EXPECT(head.Sample(sampler, state, {.checks = true}).ok());
    masks.insert(masks.end(), {std::nullopt, bits, std::nullopt});
  }
  const Ids wanted = {0, 1, 4, 4, 2, 2, 2, 1, 4, 4, 1, 4};
  EXPECT(std::ranges::equal(sampler.output(), wanted) && head.counts().draws == 4);

  const std::vector<kbt::Logits> rows(12, kRow);
  const kbt::Scores scores = start.Score(rows, wanted, kbt::Scale::kFinal, masks).value();
  EXPECT(scores.drawn == wanted && Near(scores.entropies[0], 1.467721));
  const kbt::ReplayReport report =
      kbt::Replay(start, rows, wanted, kbt::kUsualMargin, masks).value();
  EXPECT(report.verdict == kbt::ReplayReport::kConsistent && report.matches == 12);
  EXPECT(Near(start.Explain(kRow)->entropy_after_cut, scores.entropies[0]));
}

void StoredThingsOpen() {
  kbt::Sampler sampler = kbt::Load(Stored("sampler.json")).value();
  EXPECT(sampler.options() == kbt::ReadOptions(Stored("options.json"), kbt::Dialect::kKbt).value());
  EXPECT(sampler.Rewind(2).ok());
  kbt::Sampler fresh = kbt::Sampler::Create(sampler.options()).value();
  EXPECT(fresh.SetPrompt(sampler.prompt()).ok());
  for (const kbt::Token token : sampler.output()) EXPECT(fresh.Push(token).ok());
  for (const kbt::Token token : {0, 1, 1, 2, 3, 1, 4, 3, 0, 4, 4, 1}) {  // As 0.2 went on.
    EXPECT(sampler.Peek(kRow).value() == fresh.Peek(kRow).value());
    EXPECT(sampler.Push(token).ok() && fresh.Push(token).ok());
  }
  EXPECT(Near(std::log(kbt::DetectWatermark(sampler.output(), "a key")->p_value), -7.286511));
  EXPECT(kbt::kWatermarkVersion == 2);

  const auto platt =
      std::get<kbt::PlattScaling>(kbt::LoadCalibration(Stored("platt.json")).value());
  EXPECT(Near(platt.Apply(1), 2.404490) && platt.classes[1] == "yes");
  const kbt::Calibration fit = kbt::LoadCalibration(Stored("temperature.json")).value();
  EXPECT(Near(std::get<kbt::TemperatureCalibration>(fit).temperature, 0.937446));
}

}  // namespace

int main() {  // NOLINT(bugprone-exception-escape): that fails the test.
  OptionsKeepTheirOrderAndDefaults();
  Sampling();
  StoredThingsOpen();
  return failures;
}
