// Touches what this release added to the C++ API, and opens what it stored.

#include <algorithm>
#include <cmath>
#include <fstream>
#include <iostream>

#include "sampler/dialects.h"
#include "sampler/draft/drafter.h"
#include "sampler/provenance/watermark.h"
#include "sampler/saved.h"

namespace {

using Ids = std::vector<kbt::Token>;

int failures = 0;
#define EXPECT(condition) (void)((condition) || (++failures, std::cerr << #condition "\n"))

std::string Stored(const std::string& name) {
  std::ifstream file("tests/release/0.3/" + name);
  return {std::istreambuf_iterator<char>(file), {}};
}

const std::vector<float> kRow = {3, 1, 0.2f, 2, 2.5f};

void OptionsKeepTheirOrderAndDefaults() {
  const kbt::Options added = {.watermark_key = {},
                              .reasoning_other_ends = {},
                              .reasoning_opening = {},
                              .reasoning_fragments = {},
                              .watermark_fingerprint = {},
                              .host_options = {}};
  EXPECT(added == kbt::Options());
  EXPECT(kbt::ReadOptions(R"({"top_k": 3})", kbt::Dialect::kLlamaCppPython)->top_k == 3);
}

void Drafting() {
  kbt::Sampler sampler = kbt::Sampler::Create({.seed = 2}).value();
  EXPECT(sampler.Reset(Ids{1, 2}).ok());
  kbt::Drafter drafter;
  const kbt::DraftPlan plan = drafter.Plan({.step = 0.1, .passes = {1, 1.1}}).value();
  const kbt::Proposal proposal = drafter.Propose(sampler, kRow).value();
  EXPECT(plan.draft_on && plan.send == 0 && proposal.token == 3 && proposal.chance > 0);
  const std::vector<float> twice = {3, 1, 0.2f, 2, 2.5f, 3, 1, 0.2f, 2, 2.5f};
  const kbt::LogitMatrix rows(twice.data(), 2, 5, kbt::DType::kFloat32);
  const std::span<const kbt::Token> emitted = sampler.Verify(rows, drafter.draft()).value();
  drafter.Learn(emitted);
  EXPECT(std::ranges::equal(emitted, Ids{3, 4}) && drafter.draft().empty());
}

void StoredThingsOpen() {
  kbt::Sampler sampler = kbt::Load(Stored("sampler.json")).value();
  EXPECT(sampler.options() == kbt::ReadOptions(Stored("options.json"), kbt::Dialect::kKbt).value());
  EXPECT(!sampler.Sample(kRow).ok() && sampler.SetWatermarkKey("a key").ok());
  EXPECT(kbt::UpdateOptions(sampler, R"({"temperature": 0, "banned_sequences": null})").ok());
  EXPECT(sampler.Rewind(2).ok());
  for (const kbt::Token token : {0, 3, 0, 4, 2, 4, 1, 4, 0, 4, 3, 0})
    EXPECT(sampler.Sample(kRow).value() == token);
  const kbt::Detection found = kbt::DetectWatermark(sampler.output(), "a key", Ids{}).value();
  EXPECT(found.is_marked() && found.begin == 0 && found.end == 130);
  EXPECT(std::abs(found.p_value / 2.080769e-15 - 1) < 1e-5);
}

}  // namespace

int main() {  // NOLINT(bugprone-exception-escape): that fails the test.
  OptionsKeepTheirOrderAndDefaults();
  Drafting();
  StoredThingsOpen();
  return failures;
}
