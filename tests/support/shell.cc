#include "tests/support/shell.h"

#include <sys/wait.h>

#include <cstdlib>

#include "absl/strings/str_cat.h"
#include "gtest/gtest.h"
#include "tools/io/files.h"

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

}  // namespace kbt::testing
