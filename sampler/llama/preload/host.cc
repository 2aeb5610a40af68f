#include "sampler/llama/preload/host.h"

#include <unistd.h>
#include <unwind.h>

#include <cstdio>
#include <cstring>
#include <exception>
#include <memory>
#include <mutex>
#include <set>
#include <stdexcept>

namespace kbt::preload {

void Log(std::string_view line) {
  std::fprintf(stderr, "kbt-llama: %.*s\n", static_cast<int>(line.size()), line.data());
}

void LogOnce(std::string_view line) {
  static std::mutex mutex;
  static auto& said = *new std::set<std::string>;  // Outlives every thread.
  const std::scoped_lock lock(mutex);
  if (said.size() > 1000) said.clear();
  if (said.emplace(line).second) Log(line);
}

void Stop(std::string_view why) {
  Log("error: " + std::string(why));
  _exit(2);
}

// Throws only if the program has a handler. `throw` would end the process if there were none, but
// the unwinder beneath it just returns, so this calls the unwinder. The Itanium C++ ABI puts the
// unwinder's header right before the exception object, and fixes the layout of the two counters
// below.
void ThrowIfCaught(const std::string& why) {
  struct Counters {
    void* caught;
    unsigned uncaught;
  } none = {};
  // The counters of the program's C++ runtime, whose catch lowers the count of uncaught exceptions.
  // This library links a runtime of its own.
  static const auto counters_of =
      reinterpret_cast<Counters* (*)()>(dlsym(RTLD_NEXT, "__cxa_get_globals"));
  Counters& counters = counters_of ? *counters_of() : none;

  alignas(std::exception_ptr) char held[sizeof(std::exception_ptr)];  // A catch frees the object.
  auto* const error =
      new (held) std::exception_ptr(std::make_exception_ptr(std::runtime_error(why)));
  _Unwind_Exception* object = nullptr;
  std::memcpy(static_cast<void*>(&object), held, sizeof(held));
  ++counters.uncaught;
  _Unwind_RaiseException(object - 1);
  --counters.uncaught;
  std::destroy_at(error);
}

}  // namespace kbt::preload
