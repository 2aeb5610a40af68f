// kbt options: what a request, or some flags, come to in kbt's own terms.

#include "tools/cli/command.h"
#include "tools/cli/inputs.h"
#include "tools/cli/terminal.h"

namespace kbt::cli {
namespace {

void RunOptions(const Arguments& arguments) {
  const Settings settings = LoadSettings(arguments);
  if (settings.options.watermark_key)
    Tell("note", "this has only the key's fingerprint; give the key again when you use it");
  Print(ToJson(settings.options));
}

}  // namespace

Command OptionsCommand() {
  return {
      .name = "options",
      .summary = "Prints the settings as kbt's own JSON, which --options reads back",
      .examples =
          "kbt options --temperature 0.8 --top-p 0.9 > options.json\n"
          "kbt options --dialect llama.cpp --options '{\"repeat_penalty\": 1.1}'",
      .flags = SettingFlags(),
      .run = RunOptions,
  };
}

}  // namespace kbt::cli
