// The two routes of the build agree: MODULE.bazel, and the conda packages of tools/bazel.

#include <filesystem>
#include <map>
#include <regex>
#include <set>

#include "gmock/gmock.h"
#include "tools/cli/io/files.h"

namespace kbt::testing {
namespace {

namespace fs = std::filesystem;

// Bazel cannot give one test the BUILD files of every package, so this reads the checkout.
const fs::path& Checkout() {
  static const fs::path kRoot = fs::canonical("MODULE.bazel").parent_path();
  return kRoot;
}

// The first group of each match, and its second if it has one.
std::map<std::string, std::string> Find(const fs::path& file, const std::string& pattern) {
  const std::string text = io::ReadFile(Checkout() / file).value();
  const std::regex expression(pattern);
  std::map<std::string, std::string> found;
  for (auto m = std::sregex_iterator(text.begin(), text.end(), expression);
       m != std::sregex_iterator(); ++m) {
    found[(*m)[1]] = (*m)[2];
  }
  return found;
}

TEST(Modules, TheModuleNamesTheRepositoriesThatTheBuildUses) {
  std::set<std::string> used;
  for (const char* folder : {"bench", "examples", "sampler", "tests", "tools"}) {
    for (const fs::path& file : fs::recursive_directory_iterator(Checkout() / folder)) {
      if (file.filename() != "BUILD.bazel" && file.extension() != ".bzl") continue;
      for (const auto& [name, _] : Find(file, R"("@([\w-]+))")) used.insert(name);
    }
  }
  std::set<std::string> declared;
  for (const auto& [name, _] :
       Find("MODULE.bazel", R"re((?:name = |optional, |", )"([\w-]+)(?="[,\)]))re"))
    declared.insert(name);
  for (const char* other : {"kbt", "http_archive", "optional"}) declared.erase(other);
  EXPECT_EQ(used, declared);
}

// Abseil differs, since conda-forge's only static one is older.
TEST(Modules, TheVersionsAgree) {
  auto module = Find("MODULE.bazel", R"re(name = "([\w-]+)", version = "([\d.]*\d))re");
  module.merge(Find("MODULE.bazel", R"re(strip_prefix = "(\w+)-([\d.]+)")re"));
  module["bazel"] = Find(".bazelversion", R"(([\d.]+))").begin()->first;
  const std::map<std::string, std::string> packages = {
      {"bazel", "bazel"},       {"benchmark", "google_benchmark"}, {"cli11", "cli11"},
      {"eigen", "eigen"},       {"gtest", "googletest"},           {"libhwy", "highway"},
      {"liblbfgs", "liblbfgs"}, {"nlohmann_json", "nlohmann_json"}};
  std::set<std::string> compared;
  for (const char* file : {"environment.yml", "tools/env/sources.yml"}) {
    for (const auto& [package, version] : Find(file, R"(- (\w+)=([\d.]+))")) {
      if (!packages.contains(package)) continue;
      EXPECT_EQ(module[packages.at(package)], version) << package << " in " << file;
      compared.insert(package);
    }
  }
  EXPECT_EQ(compared.size(), packages.size());
}

}  // namespace
}  // namespace kbt::testing
