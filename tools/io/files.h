// Opening, reading and writing whole files. The path "-" is standard input.

#ifndef KBT_TOOLS_IO_FILES_H_
#define KBT_TOOLS_IO_FILES_H_

#include <cstdio>
#include <memory>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "absl/status/statusor.h"

namespace kbt::io {

// The most that is read into memory at once. A .npy file streams, and has no limit.
inline constexpr size_t kMaxTextBytes = size_t{1} << 30;

using File = std::unique_ptr<std::FILE, int (*)(std::FILE*)>;

absl::StatusOr<File> Open(const std::string& path);
absl::StatusOr<std::string> ReadRest(std::FILE* file);
absl::StatusOr<std::string> ReadFile(const std::string& path);

// Writes all of the file or leaves what was there.
absl::Status WriteFile(const std::string& path, std::string_view contents);

}  // namespace kbt::io

#endif  // KBT_TOOLS_IO_FILES_H_
