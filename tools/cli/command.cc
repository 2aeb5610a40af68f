#include "tools/cli/command.h"

#include "absl/strings/numbers.h"
#include "tools/cli/io/cells.h"

namespace kbt::cli {

std::optional<std::string> Arguments::Text(std::string_view name) const {
  const CLI::Option* option = parsed_.get_option_no_throw(std::string(name));
  return option && *option ? std::optional(option->results().back()) : std::nullopt;
}

std::string Arguments::Required(std::string_view name) const {
  if (auto text = Text(name)) return *std::move(text);
  Throw(name, " is required; see --help");
}

uint64_t Arguments::Count(std::string_view name, uint64_t fallback) const {
  const std::optional<std::string> text = Text(name);
  if (!text || absl::SimpleAtoi(*text, &fallback)) return fallback;
  Throw(name, " must be a whole number, not negative; got ", io::Quote(*text));
}

double Arguments::Number(std::string_view name, double fallback) const {
  const std::optional<std::string> text = Text(name);
  if (!text || absl::SimpleAtod(*text, &fallback)) return fallback;
  Throw(name, " must be a number; got ", io::Quote(*text));
}

}  // namespace kbt::cli
