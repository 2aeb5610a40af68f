// For kbt_llama/head.h and kbt-llama. Declare ggml's API first.

#ifndef KBT_LLAMA_CPU_BACKEND_H_
#define KBT_LLAMA_CPU_BACKEND_H_

#ifndef _WIN32
#include <dlfcn.h>
#endif

namespace kbt_llama {
namespace detail {

// A function in the library that has the CPU backend, which may be loaded privately, or in one that
// it needs, as OpenMP's.
inline void* FindBesideCpuBackend(const char* name) {
  void* found = nullptr;
#ifndef _WIN32
  auto* const cpu = ggml_backend_reg_by_name("CPU");
  void* const inside =
      cpu ? ggml_backend_reg_get_proc_address(cpu, "ggml_backend_set_n_threads") : nullptr;
  Dl_info info;
  if (!inside || !dladdr(inside, &info)) return nullptr;
  void* const library = dlopen(info.dli_fname, RTLD_LAZY | RTLD_NOLOAD);  // Null for a program.
  found = dlsym(library ? library : RTLD_DEFAULT, name);
  if (library) dlclose(library);
#endif
  return found;
}

}  // namespace detail
}  // namespace kbt_llama

#endif  // KBT_LLAMA_CPU_BACKEND_H_
