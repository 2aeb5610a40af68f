// The kbt command.

#include <algorithm>
#include <csignal>
#include <cstdlib>
#include <exception>
#include <filesystem>
#include <new>

#include "CLI/CLI.hpp"
#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "sampler/simd.h"
#include "sampler/version.h"
#include "tools/cli/command.h"
#include "tools/cli/terminal.h"

namespace kbt::cli {
namespace {

std::string Examples(std::string_view lines) {
  return absl::StrCat("Examples:\n  ", absl::StrReplaceAll(lines, {{"\n", "\n  "}}));
}

void Declare(const Command& command, CLI::App& app) {
  CLI::App& sub = *app.add_subcommand(command.name, command.summary);
  sub.footer(Examples(command.examples));
  for (const Flag& flag : command.flags) {
    const bool is_switch = flag.form.empty() || flag.form == "BOOL";
    CLI::Option* option = is_switch ? sub.add_flag(flag.name) : sub.add_option(flag.name);
    option->description(flag.help)->disable_flag_override(flag.form.empty());
    option->type_name(flag.form)->group(flag.group);
  }
}

// No output may replace a file that another argument names.
void RefuseToOverwrite(const Command& command, const Arguments& arguments) {
  namespace fs = std::filesystem;
  for (const char* output : {"--save", "--html"}) {
    const std::optional<std::string> path = arguments.Text(output);
    std::error_code unused;
    if (!path || (fs::exists(*path, unused) && !fs::is_regular_file(*path, unused))) continue;
    for (const Flag& flag : command.flags) {
      const std::optional<std::string> other = arguments.Text(flag.name);
      if (!other || flag.name == output || flag.form.find("FILE") == flag.form.npos) continue;
      if (*other == *path || fs::equivalent(*other == "-" ? "/dev/stdin" : *other, *path, unused))
        Throw(output, " would replace ", *path, ", which is ", flag.name, "; give it another name");
    }
  }
}

void Main(int argc, char** argv) {
  // `bazel run` starts in its own tree.
  if (const char* folder = std::getenv("BUILD_WORKING_DIRECTORY"))
    std::filesystem::current_path(folder);

  CLI::App app("kbt turns rows of LLM logits into tokens, exactly and repeatably.", "kbt");
  app.get_formatter()->enable_footer_formatting(false);
  app.get_formatter()->column_width(38);
  app.require_subcommand(0, 1);
  app.set_version_flag(
      "--version",
      absl::StrCat("kbt ", kVersion, "\nclocks: stream version ", kStreamVersion,
                   "\nwatermark: stream version ", kWatermarkVersion, "\nSIMD: ", SimdTarget(),
                   " (this CPU runs ", absl::StrJoin(SimdTargets(), ", "), ")"));
  const Command commands[] = {SampleCommand(),  ProbsCommand(),     ExplainCommand(),
                              DetectCommand(),  ReplayCommand(),    FitCommand(),
                              PredictCommand(), CalibrateCommand(), OptionsCommand()};
  std::vector<std::string_view> first_examples;
  for (const Command& command : commands) {
    Declare(command, app);
    first_examples.push_back(
        std::string_view(command.examples).substr(0, command.examples.find('\n')));
  }
  app.footer(Examples(absl::StrJoin(first_examples, "\n")));

  try {
    app.parse(argc, argv);
  } catch (const CLI::CallForHelp&) {
    return Print(app.help());
  } catch (const CLI::CallForVersion& version) {
    return Print(version.what());
  } catch (const CLI::ExtrasError&) {  // Its message has their values, and one could be a key.
    for (const std::string& extra : app.remaining(/*recurse=*/true)) {
      const auto is_in_name = [](char c) { return absl::ascii_isalnum(c) || c == '-' || c == '_'; };
      if (extra.starts_with("--")) {
        const std::string name(extra.begin(), std::ranges::find_if_not(extra, is_in_name));
        Throw("there is no flag ", name, " here; see --help");
      }
    }
    if (!app.get_subcommands().empty()) Throw("there are too many arguments; see --help");
    Throw("there is no command ", app.remaining().front(), "; see --help");
  }
  for (const Command& command : commands) {
    if (!app.got_subcommand(command.name)) continue;
    const Arguments arguments(*app.get_subcommand(command.name));
    RefuseToOverwrite(command, arguments);
    return command.run(arguments);
  }
  Throw("name a command, such as sample or probs; see --help");
}

}  // namespace
}  // namespace kbt::cli

int main(int argc, char** argv) {
  // A write then fails in the usual way, and the draft of a file is removed.
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
  try {
    kbt::cli::Main(argc, argv);
    kbt::cli::Flush();
    return EXIT_SUCCESS;
  } catch (const std::bad_alloc&) {
    kbt::cli::Tell("error", "out of memory");
  } catch (const std::exception& error) {
    std::fflush(stdout);  // What was printed stands before the error.
    kbt::cli::Tell("error", error.what());
  }
  return EXIT_FAILURE;
}
