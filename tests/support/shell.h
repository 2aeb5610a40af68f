// Runs the kbt command as a user does.

#ifndef KBT_TESTS_SUPPORT_SHELL_H_
#define KBT_TESTS_SUPPORT_SHELL_H_

#include <string>
#include <string_view>

namespace kbt::testing {

struct Outcome {
  int exit_code;
  std::string out;
  std::string err;
};

// In the root of the test's files, with kbt on PATH and $TMP a folder to write in.
Outcome Shell(std::string_view command);

// The output of a command that must succeed.
std::string Output(std::string_view command);

// The command must fail with one line of error that has these words.
void ExpectRefusal(std::string_view command, std::string_view words);

// Writes a file in $TMP, and returns its path.
std::string TempFile(std::string_view name, std::string_view contents);

}  // namespace kbt::testing

#endif  // KBT_TESTS_SUPPORT_SHELL_H_
