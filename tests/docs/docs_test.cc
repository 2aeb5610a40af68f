// The manual is true: its console examples print what it says, and it lists every option.

#include <filesystem>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "gmock/gmock.h"
#include "sampler/dialects/flags.h"
#include "tests/support/shell.h"
#include "tools/cli/io/files.h"

namespace kbt::testing {
namespace {

std::vector<std::string> Pages() {
  std::vector<std::string> pages = {"README.md"};
  for (const auto& file : std::filesystem::directory_iterator("docs")) {
    if (file.path().extension() == ".md") pages.push_back(file.path());
  }
  return pages;
}

std::vector<std::string> Blocks(const std::string& page, std::string_view language) {
  std::vector<std::string> blocks =
      absl::StrSplit(io::ReadFile(page).value(), absl::StrCat("```", language, "\n"));
  blocks.erase(blocks.begin());
  for (std::string& block : blocks) block.erase(block.find("```"));
  return blocks;
}

// Wherever they stand, so that an example in a block of another kind does not go untested.
size_t CountPrompts(const std::string& page) {
  const std::string text = io::ReadFile(page).value();
  return std::vector<std::string_view>(absl::StrSplit(text, "\n$ ")).size() - 1;
}

void ExpectToPrint(const std::string& command, std::string_view shown) {
  const Outcome outcome = Shell("bash -eo pipefail " + TempFile("example", command) + " 2>&1");
  EXPECT_EQ(absl::StripTrailingAsciiWhitespace(outcome.out),
            absl::StripTrailingAsciiWhitespace(shown));
  EXPECT_EQ(outcome.exit_code != 0, absl::StrContains(shown, "kbt: error: ")) << outcome.exit_code;
}

TEST(Docs, ConsoleExamplesPrintWhatTheyShow) {
  // The test's data must have every page of the checkout.
  for (const auto& file : std::filesystem::directory_iterator(
           std::filesystem::canonical("README.md").parent_path() / "docs")) {
    if (file.path().extension() == ".md") {
      EXPECT_THAT(Pages(), ::testing::Contains("docs/" + file.path().filename().string()));
    }
  }
  for (const std::string& page : Pages()) {
    size_t examples = 0;
    for (const std::string& block : Blocks(page, "console")) {
      const std::string joined = absl::StrReplaceAll("\n" + block, {{"\\\n", " "}});
      for (const std::string_view example : absl::StrSplit(joined, "\n$ ", absl::SkipEmpty())) {
        const std::pair<std::string, std::string> parts =
            absl::StrSplit(example, absl::MaxSplits('\n', 1));
        SCOPED_TRACE(page + ": " + parts.first);
        // A student has a pip install, and no checkout.
        const bool is_for_students = page == "docs/boltzmann.md" || page == "docs/two-token.md";
        ExpectToPrint(
            (is_for_students ? "cd $TMP; " : "") +
                absl::StrReplaceAll(parts.first, {{"tools/bazel run //tools:kbt --", "kbt"}}),
            parts.second);
        ++examples;
      }
    }
    EXPECT_EQ(examples, CountPrompts(page)) << page;
  }
}

// Bazel builds and runs the programs in examples/.
TEST(Docs, CAndCppSnippetsComeFromTheExamples) {
  std::string examples;
  for (const auto& file : std::filesystem::recursive_directory_iterator("examples")) {
    if (file.path().extension() == ".c" || file.path().extension() == ".cc")
      examples += io::ReadFile(file.path()).value();
  }
  const auto squeeze = [](std::string_view code) { return absl::StrReplaceAll(code, {{" ", ""}}); };
  int snippets = 0;
  for (const std::string& page : Pages()) {
    for (const char* language : {"c", "cpp"}) {
      for (const std::string& block : Blocks(page, language)) {
        EXPECT_TRUE(absl::StrContains(squeeze(examples), squeeze(block))) << page << ":\n" << block;
        ++snippets;
      }
    }
  }
  EXPECT_GE(snippets, 1);
}

TEST(Docs, TheTableOfOptionsIsCurrent) {
  std::string table;
  for (const internal::OptionInfo& o : internal::DescribeOptions()) {
    absl::StrAppend(&table, "|`", o.name, "`|", o.default_value, "|",
                    o.range.empty() ? absl::StrCat("`", o.form, "`") : o.range, "|",
                    absl::StrReplaceAll(o.help, {{"*", "×"}}), "|\n");
  }
  EXPECT_TRUE(io::ReadFile("docs/options.md").value().find(table) != std::string::npos)
      << "It should be:\n"
      << table;
}

}  // namespace
}  // namespace kbt::testing
