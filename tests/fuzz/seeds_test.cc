// Runs the fuzz targets on their seeds, which include what the fuzzer found, and on near misses.

#include <filesystem>

#include "tests/fuzz/targets.h"
#include "tests/support/cases.h"
#include "tests/support/testing.h"
#include "tools/cli/io/files.h"

namespace kbt::testing {
namespace {

namespace fs = std::filesystem;

TEST(Fuzz, SeedsAndTheirNeighboursBreakNoPromise) {
  for (const auto& [name, target] : fuzz::Targets()) {
    int accepted = 0;
    for (const fs::path& path : fs::directory_iterator(fs::path("tests/fuzz/seeds") / name)) {
      const std::string seed = io::ReadFile(path).value();
      accepted += target(seed);
      Dice dice(seed.size());
      for (uint64_t i = 0; i < Cases(300); ++i) {
        std::string changed = seed;
        changed[dice.Below(seed.size())] = seed[dice.Below(seed.size())];
        target(dice.Chance(0.2) ? changed.substr(0, dice.Below(seed.size())) : changed);
      }
    }
    EXPECT_GT(accepted, 0) << name;
  }
}

}  // namespace
}  // namespace kbt::testing
