// The program that this library is preloaded into.
//
// The loader looks here first for each name of llama.cpp that this library defines, so the program
// calls our function, which calls the real one. Linux only.

#ifndef KBT_SAMPLER_LLAMA_PRELOAD_HOST_H_
#define KBT_SAMPLER_LLAMA_PRELOAD_HOST_H_

#include <dlfcn.h>

#include <cstdio>
#include <mutex>
#include <set>
#include <string>

// The function that ours hides, or null if the program has none.
#define KBT_REAL_NAMED(function, symbol)                                                        \
  [] {                                                                                          \
    static const auto real = reinterpret_cast<decltype(&(function))>(dlsym(RTLD_NEXT, symbol)); \
    return real;                                                                                \
  }()
#define KBT_REAL(function) KBT_REAL_NAMED(function, #function)

#define KBT_HIDES [[gnu::visibility("default")]]

namespace kbt::preload {

inline void Log(const std::string& line) { std::fprintf(stderr, "kbt-llama: %s\n", line.c_str()); }

// For what every request might repeat.
inline void LogOnce(const std::string& line) {
  static std::mutex mutex;
  static std::set<std::string> said;
  const std::scoped_lock lock(mutex);
  if (said.size() > 1000) said.clear();
  if (said.insert(line).second) Log(line);
}

}  // namespace kbt::preload

#endif  // KBT_SAMPLER_LLAMA_PRELOAD_HOST_H_
