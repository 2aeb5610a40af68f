// A subcommand, described as data.

#ifndef KBT_TOOLS_CLI_COMMAND_H_
#define KBT_TOOLS_CLI_COMMAND_H_

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "CLI/CLI.hpp"
#include "sampler/internal/base/failure.h"

namespace kbt::cli {

// A command fails by throwing, and main prints the message.
using internal::Take;
using internal::Throw;
using internal::Within;

struct Flag {
  std::string name;  // "--draws", or "ROWS" for a positional argument.
  std::string form;  // Of the value; empty for a switch, and "BOOL" for one that takes =false.
  std::string help;
  std::string group = "Options";
};

// A subcommand's flags, as CLI11 has parsed them. One that it does not have was not given.
class Arguments {
 public:
  explicit Arguments(const CLI::App& parsed) : parsed_(parsed) {}

  bool Has(std::string_view name) const { return Text(name).has_value(); }
  std::optional<std::string> Text(std::string_view name) const;
  std::string Required(std::string_view name) const;

  // CLI11's own conversion would read 010 as octal.
  uint64_t Count(std::string_view name, uint64_t fallback) const;
  double Number(std::string_view name, double fallback) const;

 private:
  const CLI::App& parsed_;
};

struct Command {
  std::string name;
  std::string summary;
  std::string examples;
  std::vector<Flag> flags;
  void (*run)(const Arguments&);
};

Command SampleCommand();
Command ProbsCommand();
Command ExplainCommand();
Command DetectCommand();
Command ReplayCommand();
Command FitCommand();
Command PredictCommand();
Command CalibrateCommand();
Command OptionsCommand();

}  // namespace kbt::cli

#endif  // KBT_TOOLS_CLI_COMMAND_H_
