// The flags that several commands share, and what they load.

#ifndef KBT_TOOLS_CLI_INPUTS_H_
#define KBT_TOOLS_CLI_INPUTS_H_

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "sampler/dialects.h"
#include "sampler/sampler.h"
#include "tools/cli/command.h"
#include "tools/cli/io/classes.h"
#include "tools/cli/io/rows.h"

namespace kbt::cli {

// Nothing if the flag was not given.
std::optional<std::vector<Token>> LoadIds(const Arguments& arguments, std::string_view flag);

// The ids of one text. --tokens has them or names a file of them, and TOKENS names a file.
std::vector<Token> LoadTokens(const Arguments& arguments, std::string_view flag);

// The table that an argument names. Tells the user its notes.
io::Table LoadTable(const Arguments& arguments, std::string_view flag = "TABLE",
                    std::optional<size_t> labels = {});

// By its name, or its number from 1.
size_t FindColumn(const io::Table& table, std::string_view flag, std::string_view name);

// Those that --columns lists, or else all, less those that --ignore lists.
Flag ColumnsFlag();
Flag IgnoreFlag();
std::vector<size_t> LoadColumns(const Arguments& arguments, const io::Table& table);

Flag PositiveFlag();
void ChoosePositive(const Arguments& arguments, io::Classes& classes);

std::vector<Flag> RowFlags();
io::Rows LoadRows(const Arguments& arguments);

void WarnOfProbabilities(Logits row);

struct Settings {
  Options options;
  Vocabulary vocabulary;  // Empty without --vocab.

  // The token's text, safe to print and in quotes; empty if it is unknown.
  std::string Label(Token id) const;
};
std::vector<Flag> SettingFlags();
Settings LoadSettings(const Arguments& arguments);
// The rest of --options is not read, so that a server's file serves, though it has text for ids.
std::optional<std::string> LoadWatermarkKey(const Arguments& arguments);

// All that a command needs to put rows through a sampler.
struct Job {
  Settings settings;
  Sampler sampler;
  io::Rows rows;
  std::optional<std::vector<Token>> ids;  // The rows are short lists of these.
  std::optional<std::vector<uint32_t>> mask;

  void ForEachRow(const std::function<void(size_t, Logits)>& visit);

  // Tells the user the seed, if the system chose it and the output depends on it.
  void TellSeed(bool draws) const;
};
std::vector<Flag> JobFlags(std::vector<Flag> own);
Job LoadJob(const Arguments& arguments);

}  // namespace kbt::cli

#endif  // KBT_TOOLS_CLI_INPUTS_H_
