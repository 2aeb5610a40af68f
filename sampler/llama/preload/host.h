// The program that this library is preloaded into.
//
// The loader looks here first for each name of llama.cpp that this library defines, so the program
// calls our function, which calls the real one. Linux only.

#ifndef KBT_SAMPLER_LLAMA_PRELOAD_HOST_H_
#define KBT_SAMPLER_LLAMA_PRELOAD_HOST_H_

#include <dlfcn.h>

#include <string>
#include <string_view>

#include "sampler/llama/preload/llama_api.h"

// The function that ours hides, or null if the program has none.
#define KBT_REAL_NAMED(function, symbol)                                                        \
  [] {                                                                                          \
    static const auto real = reinterpret_cast<decltype(&(function))>(dlsym(RTLD_NEXT, symbol)); \
    return real;                                                                                \
  }()
#define KBT_REAL(function) KBT_REAL_NAMED(function, #function)

#define KBT_INTERPOSES [[gnu::visibility("default")]]

namespace kbt::preload {

void Log(std::string_view line);
void LogOnce(std::string_view line);  // For what every request might repeat.
[[noreturn]] void Stop(std::string_view why);

// Throws a std::runtime_error if the program would catch it, and otherwise returns.
void ThrowIfCaught(const std::string& why);

// A llama_sampler that owns a T, and calls its kName, Accept, Apply, Reset and copy constructor.
template <class T>
class Wrapped {
 public:
  static llama_sampler* Make(T* owned) { return llama_sampler_init(&table_, owned); }
  static T* Find(const llama_sampler* any) {  // Null for any other sampler.
    return any && any->iface == &table_ ? &Of(any) : nullptr;
  }

 private:
  static T& Of(const llama_sampler* self) { return *static_cast<T*>(self->ctx); }

  static constinit inline llama_sampler_i table_ = {
      [](const llama_sampler*) -> const char* { return T::kName; },
      [](llama_sampler* self, llama_token token) { Of(self).Accept(token); },
      [](llama_sampler* self, llama_token_data_array* array) { Of(self).Apply(*array); },
      [](llama_sampler* self) { Of(self).Reset(); },
      [](const llama_sampler* self) { return Make(new T(Of(self))); },
      [](llama_sampler* self) { delete &Of(self); },
      {}};
};

inline size_t ColumnsOf(llama_context* context) {
  return llama_vocab_n_tokens(llama_model_get_vocab(llama_get_model(context)));
}

}  // namespace kbt::preload

#endif  // KBT_SAMPLER_LLAMA_PRELOAD_HOST_H_
