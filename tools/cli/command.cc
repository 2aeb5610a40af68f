#include "tools/cli/command.h"

#include "absl/strings/numbers.h"
#include "sampler/internal/base/status.h"
#include "tools/cli/io/cells.h"

namespace kbt::cli {

using internal::Refuse;

std::optional<std::string> Arguments::Text(std::string_view name) const {
  const auto found = values_.find(name);
  return found == values_.end() ? std::nullopt : std::optional(found->second);
}

absl::StatusOr<std::string> Arguments::Required(std::string_view name) const {
  if (auto text = Text(name)) return *std::move(text);
  return Refuse(name, " is required; see --help");
}

absl::StatusOr<uint64_t> Arguments::Count(std::string_view name, uint64_t fallback) const {
  const std::optional<std::string> text = Text(name);
  if (!text || absl::SimpleAtoi(*text, &fallback)) return fallback;
  return Refuse(name, " must be a whole number, not negative; got ", io::Quote(*text));
}

absl::StatusOr<double> Arguments::Number(std::string_view name, double fallback) const {
  const std::optional<std::string> text = Text(name);
  if (!text || absl::SimpleAtod(*text, &fallback)) return fallback;
  return Refuse(name, " must be a number; got ", io::Quote(*text));
}

}  // namespace kbt::cli
