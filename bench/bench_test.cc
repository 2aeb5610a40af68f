// //bench behaves as any Google Benchmark program does. Nothing here depends on a time.

#include "gmock/gmock.h"
#include "nlohmann/json.hpp"
#include "tests/support/shell.h"

namespace kbt::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

// The bytes of an item, by the benchmark's name.
std::vector<std::pair<std::string, int64_t>> Bench(const std::string& flags) {
  const Outcome run = Shell("bench/bench --benchmark_min_time=1x --benchmark_format=json " + flags);
  EXPECT_EQ(run.exit_code, 0);
  std::vector<std::pair<std::string, int64_t>> bytes;
  for (const auto report = nlohmann::json::parse(run.out); const auto& b : report["benchmarks"]) {
    bytes.emplace_back(b["name"], std::llround(b["bytes_per_second"].get<double>() /
                                               b["items_per_second"].get<double>()));
  }
  return bytes;
}

TEST(Bench, AFilterChoosesAndAnItemIsARow) {
  EXPECT_THAT(Bench("--benchmark_filter='(top_p|textbook)/.*/32000'"),
              ElementsAre(std::pair("textbook/f32/32000", 128'000),
                          std::pair("kbt/top_p/f32/32000", 128'000),
                          std::pair("textbook/bf16/32000", 64'000),
                          std::pair("kbt/top_p/bf16/32000", 64'000)));
}

TEST(Bench, EverySettingRunsOnAUsersRows) {
  const auto all = Bench("--rows=tests/data/gpt2/logits.npy");
  const auto usual = Bench("--benchmark_filter=/32000");
  ASSERT_EQ(all.size(), usual.size());
  for (size_t i = 0; i < all.size(); ++i)
    EXPECT_EQ(all[i].first, usual[i].first.substr(0, usual[i].first.rfind('/')) + "/50257");
}

TEST(Bench, AMistakeIsAnError) {
  for (const std::string word : {"--rows=absent.npy", "--simd=absent", "--absent"}) {
    const Outcome run = Shell("bench/bench " + word + " 2>&1");
    EXPECT_EQ(run.exit_code, 1);
    EXPECT_THAT(run.out, HasSubstr("absent"));
  }
}

}  // namespace
}  // namespace kbt::testing
