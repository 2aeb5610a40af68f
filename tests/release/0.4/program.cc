// Touches what this release added to the C++ API, and opens what it stored.

#include <algorithm>
#include <cmath>
#include <fstream>
#include <iostream>

#include "sampler/boltzmann/units.h"
#include "sampler/dialects.h"
#include "sampler/saved.h"
#include "sampler/softmax.h"

namespace {

int failures = 0;
#define EXPECT(condition) (void)((condition) || (++failures, std::cerr << #condition "\n"))

std::string Stored(const std::string& name) {
  std::ifstream file("tests/release/0.4/" + name);
  return {std::istreambuf_iterator<char>(file), {}};
}

const std::vector<float> kRow = {3, 1, 0.2f, 2, 2.5f};

void OneDrawHasAllItsParts() {
  kbt::Sampler sampler = kbt::Sampler::Create({.break_loops = true}).value();
  const kbt::Checkpoint start = sampler.checkpoint();
  const std::vector<uint32_t> mask = kbt::PackMask({{1, 3}});
  const auto drop_the_best = [](auto, std::span<double> logits) { logits[0] = -INFINITY; };
  EXPECT(sampler.Sample(kRow, {.mask = mask, .stage = drop_the_best}).value() == 1);
  EXPECT(sampler.Restore(start).ok() && sampler.output().empty());
}

void Kelvin() {
  const kbt::Levels levels = kbt::FromEnergies({{0, 6}}, kbt::kKilojoulePerMole, 298).value();
  EXPECT(std::abs(kbt::Softmax(levels.logits, levels.temperature).value()[1] - 0.081541) < 1e-6);
}

void StoredThingsOpen() {
  kbt::Sampler sampler = kbt::Load(Stored("sampler.json")).value();
  EXPECT(sampler.options() == kbt::ReadOptions(Stored("options.json")).value());
  EXPECT(sampler.loops_broken() == 1 && !sampler.is_looping());
  EXPECT(sampler.SetWatermarkKey("a key").ok() && sampler.Rewind(2).ok());
  for (const kbt::Token token : {4, 4, 0, 4, 0, 4, 0, 2, 3, 3, 2, 4})
    EXPECT(sampler.Sample(kRow).value() == token);
}

}  // namespace

int main() {  // NOLINT(bugprone-exception-escape): that fails the test.
  OneDrawHasAllItsParts();
  Kelvin();
  StoredThingsOpen();
  return failures;
}
