// The command at its limits: input past them, little memory, and output that cannot be written.

#include <fcntl.h>
#include <unistd.h>

#include <cstdlib>
#include <filesystem>
#include <thread>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "tests/support/shell.h"
#include "tests/support/testing.h"

namespace kbt::testing {
namespace {

using ::testing::EndsWith;
using ::testing::HasSubstr;

std::string Capped(std::string_view command) { return absl::StrCat("ulimit -v 200000; ", command); }

// The rest is a hole, which reads as zeros and takes no room on the disk.
void SparseFile(std::string_view name, std::string_view start, uint64_t more) {
  std::filesystem::resize_file(TempFile(name, start), start.size() + more);
}

void Zeros(std::string_view name, uint64_t rows, uint64_t columns, uint64_t bytes) {
  const std::string header =
      absl::StrFormat("{'descr': '<f4', 'fortran_order': False, 'shape': (%d, %d)}", rows, columns);
  SparseFile(name, absl::StrFormat("\x93NUMPY\1%cv%c%-117s\n", 0, 0, header), bytes);
}

TEST(Limits, InputPastThemIsRefusedInLittleMemory) {
  Zeros("wide.npy", 1, kMaxVocabSize + 1, 4 * (kMaxVocabSize + 1));
  Zeros("boast.npy", 1'000'000'000'000, kMaxVocabSize, 100);
  SparseFile("long.json", "{", uint64_t{900} << 20);
  SparseFile("long.txt", "1 2\n", uint64_t{1} << 30);
  TempFile("deep.json", "{\"order\": " + std::string(20 << 20, '['));
  std::string wide(2 * (kMaxVocabSize + 1), ',');
  for (size_t i = 0; i < wide.size(); i += 2) wide[i] = '1';
  TempFile("wide.txt", wide);
  TempFile("far.json", R"({"a": 2000000000})");
  const std::pair<std::string_view, std::string_view> cases[] = {
      {"kbt sample $TMP/wide.npy", "the limit is 16777216"},
      {"kbt sample $TMP/wide.txt", "the limit is 16777216"},
      {"kbt sample $TMP/boast.npy", "its header claims 1000000000000 rows"},
      {"cat $TMP/boast.npy | kbt sample -", "truncated in row 0"},
      {"kbt options --options $TMP/long.json", "limited to 67108864 bytes"},
      {"kbt sample $TMP/long.txt", "limited to 1073741824 bytes"},
      {"kbt fit $TMP/long.txt", "limited to 1073741824 bytes"},
      {"kbt options --options $TMP/deep.json", "at most 256 deep"},
      {"kbt options --vocab $TMP/deep.json", "at most 256 deep"},
      {"kbt predict $TMP/deep.json tests/data/two_clusters.csv", "at most 256 deep"},
      {"kbt options --vocab $TMP/far.json", "2000000000"},
      {"kbt options --vocab-size 16777217", "16777216"},
      {"kbt options --allowed-token-ids 2000000000", "2000000000"},
  };
  for (const auto& [command, words] : cases) ExpectRefusal(Capped(command), words);
}

TEST(Limits, TheLongestRowIsSampled) {
  Zeros("longest.npy", 1, kMaxVocabSize, 4 * kMaxVocabSize);
  EXPECT_EQ(Output("kbt sample $TMP/longest.npy --top-k 1 --logit-bias 16777215=1"), "16777215\n");
}

TEST(Limits, AFileLargerThanMemoryStreamsWithProgressOnATerminal) {
  Zeros("big.npy", 1000, 100'000, 400'000'000);
  const std::string command = Capped("kbt sample $TMP/big.npy --seed 1");
  const Outcome piped = Shell(command);
  EXPECT_EQ(std::ranges::count(piped.out, '\n'), 1000);
  EXPECT_EQ(piped.err, "");

  const int terminal = posix_openpt(O_RDWR | O_NOCTTY);
  ASSERT_EQ(unlockpt(terminal), 0);
  std::string shown;
  std::jthread reader([&] {
    for (char c; read(terminal, &c, 1) == 1;) shown += c;
  });
  EXPECT_EQ(Output(absl::StrCat(command, " 2>", ptsname(terminal))), piped.out);
  reader.join();
  close(terminal);
  EXPECT_THAT(shown, HasSubstr(" 50 %"));
  EXPECT_THAT(shown, EndsWith("\r\x1b[K"));
}

TEST(Limits, AClosedPipeIsAnErrorExit) {
  const Outcome outcome =
      Shell("(kbt sample --logits 0,0 --seed 1 --draws 100000000; echo $? >&2) | head -1");
  EXPECT_EQ(outcome.err, "kbt: error: row 0: cannot write the output: Broken pipe\n1\n");
}

TEST(Limits, AFailedWriteLeavesTheOldFileAndNoOther) {
  for (const std::string_view command :
       {"kbt explain --logits 3,1 --html", "kbt fit tests/data/two_clusters.csv --html",
        "kbt fit tests/data/two_clusters.csv --save"}) {
    Output("mkdir -p $TMP/out; echo old > $TMP/out/file");
    // The limit holds for files, so the message takes a pipe.
    EXPECT_THAT(Output(absl::StrCat("(ulimit -f 0; ", command,
                                    " $TMP/out/file; echo status $?) 2>&1 | cat")),
                EndsWith("File too large\nstatus 1\n"));
    EXPECT_EQ(Output("ls $TMP/out; cat $TMP/out/file"), "file\nold\n");
    ExpectRefusal(absl::StrCat(command, " /dev/full"), "No space left");
  }
}

}  // namespace
}  // namespace kbt::testing
