#include "tests/support/shell.h"

#include <sys/wait.h>

#include <cstdlib>

#include "absl/strings/str_cat.h"
#include "gmock/gmock.h"
#include "tools/cli/io/files.h"

namespace kbt::testing {

std::string TempFile(std::string_view name, std::string_view contents) {
  std::string path = absl::StrCat(::testing::TempDir(), name);
  EXPECT_EQ(io::WriteFile(path, contents), absl::OkStatus());
  return path;
}

Outcome Shell(std::string_view command) {
  const std::string out = TempFile("stdout", "");
  const std::string err = TempFile("stderr", "");
  const std::string script =
      absl::StrCat("export PATH=\"$PWD/tools:$PATH\" TMP='", ::testing::TempDir(), "'; (", command,
                   "\n) </dev/null >'", out, "' 2>'", err, "'");
  const int status = std::system(script.c_str());  // NOLINT(bugprone-command-processor)
  return {WEXITSTATUS(status), io::ReadFile(out).value(), io::ReadFile(err).value()};
}

std::string Output(std::string_view command) {
  const Outcome outcome = Shell(command);
  EXPECT_EQ(outcome.exit_code, 0) << command << "\n" << outcome.err;
  return outcome.out;
}

void ExpectRefusal(std::string_view command, std::string_view words) {
  const Outcome outcome = Shell(command);
  EXPECT_EQ(outcome.exit_code, 1) << command;
  EXPECT_THAT(outcome.err, ::testing::HasSubstr(words)) << command;
  EXPECT_THAT(outcome.err, ::testing::MatchesRegex("kbt: error: [^\n]*\n")) << command;
}

}  // namespace kbt::testing
