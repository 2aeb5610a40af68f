// A subcommand, described as data. Only main.cc knows the flag parser.

#ifndef KBT_TOOLS_CLI_COMMAND_H_
#define KBT_TOOLS_CLI_COMMAND_H_

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"

namespace kbt::cli {

struct Flag {
  std::string name;  // "--draws", or "ROWS" for a positional argument.
  std::string form;  // Of the value; empty for a switch, and "BOOL" for one that takes =false.
  std::string help;
  std::string group = "Options";
};

// The flags that were given, as typed.
class Arguments {
 public:
  void Set(const std::string& name, const std::string& value) { values_[name] = value; }

  bool Has(std::string_view name) const { return values_.contains(name); }
  std::optional<std::string> Text(std::string_view name) const;
  absl::StatusOr<std::string> Required(std::string_view name) const;
  absl::StatusOr<uint64_t> Count(std::string_view name, uint64_t fallback) const;
  absl::StatusOr<double> Number(std::string_view name, double fallback) const;

 private:
  std::map<std::string, std::string, std::less<>> values_;
};

struct Command {
  std::string name;
  std::string summary;
  std::string examples;
  std::vector<Flag> flags;
  absl::Status (*run)(const Arguments&);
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
