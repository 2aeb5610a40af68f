#include "sampler/llama/preload/launch.h"

#include <spawn.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <mutex>
#include <sstream>
#include <vector>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "sampler/llama/preload/host.h"

namespace kbt::preload {
namespace {

constexpr std::string_view kOwnFiles = "/proc/self/fd/";

std::string TakeVariable(const char* name) {
  const char* const found = std::getenv(name);
  std::string value = found ? found : "";
  unsetenv(name);
  return value;
}

std::optional<std::string> ReadAndClose(const std::string& path) {
  if (path.empty()) return "{}";
  const std::ifstream file(path);
  if (int number = 0; absl::SimpleAtoi(absl::StripPrefix(path, kOwnFiles), &number)) close(number);
  return file ? std::optional((std::ostringstream() << file.rdbuf()).str()) : std::nullopt;
}

Launch Arrive() {
  Launch launch = {ReadAndClose(TakeVariable("KBT_LLAMA_OPTIONS")), TakeVariable("KBT_LLAMA_HEAD"),
                   TakeVariable("KBT_LLAMA_FIXED_DRAFTS"), TakeVariable("LD_PRELOAD")};
  // kbt-llama puts this library last.
  if (const size_t last = launch.preload.rfind(':'); last != std::string::npos)
    setenv("LD_PRELOAD", launch.preload.substr(0, last).c_str(), 1);
  return launch;
}

// Calls `start` with the environment for this program. The options go in a file that has no name.
template <class Start>
int WithEnvironmentFor(const char* program, char* const* given, Start start) {
  if (std::error_code unused; !std::filesystem::equivalent(program, "/proc/self/exe", unused))
    return start(given);
  const Launch& launch = Launched();
  const int file = memfd_create("kbt-options", 0);
  const std::string options = launch.options.value_or("");
  if (write(file, options.data(), options.size()) != std::ssize(options))
    Stop("cannot hand --kbt-options to a child");
  std::string ours[] = {"LD_PRELOAD=" + launch.preload, "KBT_LLAMA_HEAD=" + launch.head,
                        "KBT_LLAMA_FIXED_DRAFTS=" + launch.fixed_drafts,
                        absl::StrCat("KBT_LLAMA_OPTIONS=", kOwnFiles, file)};
  std::vector<char*> all;
  for (std::string& variable : ours) all.push_back(variable.data());
  for (; given && *given; ++given) {
    if (!std::string_view(*given).starts_with("LD_PRELOAD=")) all.push_back(*given);
  }
  all.push_back(nullptr);
  const int result = start(all.data());
  close(file);
  return result;
}

int Spawn(decltype(&posix_spawn) real, pid_t* child, const char* program,
          const posix_spawn_file_actions_t* actions, const posix_spawnattr_t* attributes,
          char* const* arguments, char* const* environment) {
  static std::mutex mutex;  // No other child may start while that file is open.
  const std::scoped_lock lock(mutex);
  return WithEnvironmentFor(program, environment, [&](char* const* own) {
    return real(child, program, actions, attributes, arguments, own);
  });
}

}  // namespace

const Launch& Launched() {
  static const auto& launch = *new Launch(Arrive());  // Outlives every thread.
  return launch;
}

}  // namespace kbt::preload

// The calls that llama.cpp starts a child with.
KBT_INTERPOSES int posix_spawn(pid_t* child, const char* program,
                               const posix_spawn_file_actions_t* actions,
                               const posix_spawnattr_t* attributes, char* const arguments[],
                               char* const environment[]) {
  return kbt::preload::Spawn(KBT_REAL(posix_spawn), child, program, actions, attributes, arguments,
                             environment);
}

KBT_INTERPOSES int posix_spawnp(pid_t* child, const char* program,
                                const posix_spawn_file_actions_t* actions,
                                const posix_spawnattr_t* attributes, char* const arguments[],
                                char* const environment[]) {
  return kbt::preload::Spawn(KBT_REAL(posix_spawnp), child, program, actions, attributes, arguments,
                             environment);
}

KBT_INTERPOSES int execve(const char* program, char* const arguments[],
                          char* const environment[]) noexcept {
  return kbt::preload::WithEnvironmentFor(program, environment, [&](char* const* own) {
    return KBT_REAL(execve)(program, arguments, own);
  });
}

KBT_INTERPOSES int execvpe(const char* program, char* const arguments[],
                           char* const environment[]) noexcept {
  return kbt::preload::WithEnvironmentFor(program, environment, [&](char* const* own) {
    return KBT_REAL(execvpe)(program, arguments, own);
  });
}
