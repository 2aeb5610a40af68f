#include "tools/cli/io/files.h"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <filesystem>

#include "absl/strings/match.h"
#include "sampler/internal/base/status.h"

namespace kbt::io {
namespace {

using internal::Refuse;

absl::Status Write(const std::string& path, std::string_view contents,
                   std::optional<mode_t> mode = std::nullopt) {
  std::FILE* file = std::fopen(path.c_str(), "wb");
  if (file == nullptr) return Refuse(std::strerror(errno));
  const bool written = (!mode || chmod(path.c_str(), *mode) == 0) &&
                       std::fwrite(contents.data(), 1, contents.size(), file) == contents.size();
  return std::fclose(file) == 0 && written ? absl::OkStatus() : Refuse(std::strerror(errno));
}

absl::Status CheckFormat(std::string_view start) {
  const auto refuse = [](std::string_view kind, std::string_view array) {
    return Refuse("this is ", kind, ", which kbt does not read; convert it with ",
                  "numpy.save(\"x.npy\", ", array, ")");
  };
  const bool is_zip = start.starts_with("PK\3\4");
  if ((is_zip && absl::StrContains(start, "data.pkl")) || start.starts_with("\x80\2\x8a"))
    return refuse("a PyTorch .pt file", "torch.load(FILE).detach().float().cpu().numpy()");
  if (is_zip && absl::StrContains(start, ".npy"))
    return refuse("a .npz file", "numpy.load(FILE)[NAME]");
  if (start.size() > 8 && start.substr(4, 5) == std::string_view("\0\0\0\0{", 5))
    return refuse("a .safetensors file", "safetensors.torch.load_file(FILE)[NAME].float().numpy()");
  if (start.starts_with("PAR1\x15")) return refuse("a Parquet file", "pandas.read_parquet(FILE)");
  return absl::OkStatus();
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

absl::StatusOr<std::string> ReadRest(std::FILE* file, size_t limit, std::string text) {
  const auto too_long = [&] { return Refuse("text is limited to ", limit, " bytes"); };
  if (text.size() + BytesLeft(file).value_or(0) > limit) return too_long();
  char chunk[1 << 16];
  while (std::feof(file) == 0 && std::ferror(file) == 0) {
    const size_t count = std::fread(chunk, 1, sizeof(chunk), file);
    if (text.size() + count > limit) return too_long();
    text.append(chunk, count);
  }
  if (std::ferror(file) != 0) return Refuse(std::strerror(errno));
  return text;
}

absl::StatusOr<std::string> ReadText(std::FILE* file) {
  std::string start(512, '\0');
  start.resize(std::fread(start.data(), 1, start.size(), file));
  KBT_RETURN_IF_ERROR(CheckFormat(start));
  return ReadRest(file, kMaxTextBytes, std::move(start));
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
  const std::string target = fs::weakly_canonical(path, error).string();
  const std::string draft = absl::StrCat(target, ".", getpid(), ".partial");
  std::optional<mode_t> mode;
  if (struct stat old = {}; stat(target.c_str(), &old) == 0) mode = old.st_mode & 0777;
  absl::Status status = error ? Refuse(error.message()) : Write(draft, contents, mode);
  if (status.ok()) fs::rename(draft, target, error);
  if (status.ok() && error) status = Refuse(error.message());
  fs::remove(draft, error);
  return internal::Within(status, "cannot write ", path);
}

}  // namespace kbt::io
