#include "tools/cli/io/files.h"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <filesystem>

#include "sampler/internal/base/status.h"

namespace kbt::io {
namespace {

using internal::Refuse;

absl::Status Write(const std::filesystem::path& path, std::string_view contents) {
  std::FILE* file = std::fopen(path.c_str(), "wb");
  if (file == nullptr) return Refuse(std::strerror(errno));
  const bool written = std::fwrite(contents.data(), 1, contents.size(), file) == contents.size();
  return std::fclose(file) == 0 && written ? absl::OkStatus() : Refuse(std::strerror(errno));
}

}  // namespace

absl::StatusOr<File> Open(const std::string& path) {
  if (path == "-") return File(stdin, [](std::FILE*) { return 0; });
  File file(std::fopen(path.c_str(), "rb"), [](std::FILE* f) { return std::fclose(f); });
  if (!file) return Refuse("cannot open ", path, ": ", std::strerror(errno));
  return file;
}

std::optional<uint64_t> BytesLeft(std::FILE* file) {
  struct stat info = {};
  if (fstat(fileno(file), &info) != 0 || !S_ISREG(info.st_mode)) return std::nullopt;
  return std::max<int64_t>(0, info.st_size - std::ftell(file));
}

absl::StatusOr<std::string> ReadRest(std::FILE* file, size_t limit) {
  const auto too_long = [&] { return Refuse("text is limited to ", limit, " bytes"); };
  if (BytesLeft(file) > limit) return too_long();
  std::string text;
  char chunk[1 << 16];
  while (std::feof(file) == 0) {
    const size_t count = std::fread(chunk, 1, sizeof(chunk), file);
    if (std::ferror(file) != 0) return Refuse(std::strerror(errno));
    if (text.size() + count > limit) return too_long();
    text.append(chunk, count);
  }
  return text;
}

absl::StatusOr<std::string> ReadFile(const std::string& path, size_t limit) {
  KBT_ASSIGN_OR_RETURN(const File file, Open(path));
  return internal::Within(ReadRest(file.get(), limit), "cannot read ", path);
}

absl::Status WriteFile(const std::string& path, std::string_view contents) {
  namespace fs = std::filesystem;
  std::error_code error;
  // Renaming would replace a device or a pipe, not write to it.
  if (fs::exists(path, error) && !fs::is_regular_file(path, error)) {
    return internal::Within(Write(path, contents), "cannot write ", path);
  }
  const fs::path target = fs::weakly_canonical(path, error);
  const fs::path draft = absl::StrCat(target.string(), ".", getpid(), ".partial");
  absl::Status status = error ? Refuse(error.message()) : Write(draft, contents);
  if (status.ok()) fs::rename(draft, target, error);
  if (status.ok() && error) status = Refuse(error.message());
  fs::remove(draft, error);
  return internal::Within(status, "cannot write ", path);
}

}  // namespace kbt::io
