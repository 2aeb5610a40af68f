// Opening, reading and writing whole files. The path "-" is standard input.

#ifndef KBT_TOOLS_CLI_IO_FILES_H_
#define KBT_TOOLS_CLI_IO_FILES_H_

#include <cstdint>
#include <cstdio>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "absl/status/statusor.h"

namespace kbt::io {

// The most that is read into memory at once. A .npy file streams, and has no limit.
inline constexpr size_t kMaxTextBytes = size_t{1} << 30;

using File = std::unique_ptr<std::FILE, int (*)(std::FILE*)>;

absl::StatusOr<File> Open(const std::string& path);
std::optional<uint64_t> BytesLeft(std::FILE* file);  // A pipe cannot tell.
absl::StatusOr<std::string> ReadRest(std::FILE* file, size_t limit, std::string text = "");
// As ReadRest. A format that kbt does not read is refused at once, with a line that converts it.
absl::StatusOr<std::string> ReadText(std::FILE* file);
absl::StatusOr<std::string> ReadFile(const std::string& path, size_t limit = kMaxTextBytes);

// Writes all of the file or leaves what was there. A file that exists keeps its permissions.
absl::Status WriteFile(const std::string& path, std::string_view contents);

}  // namespace kbt::io

#endif  // KBT_TOOLS_CLI_IO_FILES_H_
