// What each release's command printed. The tokens pin a seed under every stage, edit and dialect.

#include <filesystem>
#include <fstream>

#include "absl/strings/str_split.h"
#include "gtest/gtest.h"
#include "nlohmann/json.hpp"
#include "tests/support/shell.h"

namespace kbt::testing {
namespace {

using nlohmann::json;

// Later releases may add keys, and round differently.
void ExpectSameValues(const json& now, const json& then) {
  const json flat = now.flatten();
  for (const json old = then.flatten(); const auto& [path, value] : old.items()) {
    ASSERT_TRUE(flat.contains(path)) << path;
    if (value.is_number_float()) {
      EXPECT_NEAR(flat[path], value, 1e-5 * std::abs(value.get<double>()) + 1e-12) << path;
    } else {
      EXPECT_EQ(flat[path], value) << path;
    }
  }
}

TEST(Release, CommandsPrintWhatTheyDid) {
  int commands = 0;
  for (const auto& release : std::filesystem::directory_iterator("tests/release")) {
    std::ifstream file(release.path() / "commands.jsonl");
    for (std::string line; std::getline(file, line); ++commands) {
      const json pinned = json::parse(line);
      const std::string command = pinned["command"];
      SCOPED_TRACE(command);
      json printed = json::array();
      for (const std::string_view value : absl::StrSplit(Output(command), '\n', absl::SkipEmpty()))
        printed.push_back(json::parse(value));
      EXPECT_EQ(printed.size(), pinned["prints"].size());
      ExpectSameValues(printed, pinned["prints"]);
    }
  }
  EXPECT_GT(commands, 20);
}

}  // namespace
}  // namespace kbt::testing
