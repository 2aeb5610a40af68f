// Preloaded into llama-server, it times all that the server asks of a sampler for each token: the
// draw, and then the accept, the copy for a draft and the probabilities. The wait for the model is
// left out. It writes to the file $KBT_TIMES, an array of floats: a count, and then microseconds.

#include <dlfcn.h>
#include <fcntl.h>
#include <sys/mman.h>

#include <chrono>
#include <cstdlib>
#include <vector>

namespace {

constexpr size_t kRoom = 1 << 22;

float* Times() {
  static const char* const path = std::getenv("KBT_TIMES");
  static void* const file = mmap(nullptr, kRoom * sizeof(float), PROT_READ | PROT_WRITE, MAP_SHARED,
                                 open(path ? path : "", O_RDWR), 0);
  if (file == MAP_FAILED) std::abort();
  return static_cast<float*>(file);
}

struct Stopwatch {
  ~Stopwatch() {
    const std::chrono::duration<float, std::micro> took = std::chrono::steady_clock::now() - start;
    if (const auto count = static_cast<size_t>(Times()[0]); count > 0 && count < kRoom)
      Times()[count] += took.count();
  }
  std::chrono::steady_clock::time_point start = std::chrono::steady_clock::now();
};

template <class Function>
Function* Next(const char* symbol) {
  return reinterpret_cast<Function*>(dlsym(RTLD_NEXT, symbol));
}

}  // namespace

struct common_sampler;
struct llama_context;
struct llama_token_data {
  int id;
  float logit, p;
};

[[gnu::visibility("default")]] int common_sampler_sample(common_sampler* sampler,
                                                         llama_context* context, int index,
                                                         bool first) {
  static const auto wait = Next<void(llama_context*)>("llama_synchronize");
  static const auto real = Next<decltype(common_sampler_sample)>(
      "_Z21common_sampler_sampleP14common_samplerP13llama_contextib");
  wait(context);
  ++Times()[0];
  const Stopwatch stopwatch;
  return real(sampler, context, index, first);
}

[[gnu::visibility("default")]] void common_sampler_accept(common_sampler* sampler, int token,
                                                          bool is_generated) {
  static const auto real =
      Next<decltype(common_sampler_accept)>("_Z21common_sampler_acceptP14common_samplerib");
  if (!is_generated) return real(sampler, token, is_generated);
  const Stopwatch stopwatch;
  real(sampler, token, is_generated);
}

[[gnu::visibility("default")]] common_sampler* common_sampler_clone(common_sampler* sampler) {
  static const auto real =
      Next<decltype(common_sampler_clone)>("_Z20common_sampler_cloneP14common_sampler");
  const Stopwatch stopwatch;
  return real(sampler);
}

[[gnu::visibility("default")]] void* common_sampler_get_candidates(common_sampler* sampler,
                                                                   bool sort) {
  static const auto real = Next<decltype(common_sampler_get_candidates)>(
      "_Z29common_sampler_get_candidatesP14common_samplerb");
  const Stopwatch stopwatch;
  return real(sampler, sort);
}

[[gnu::visibility("default")]] std::vector<llama_token_data> get_token_probabilities(
    llama_context* context, int index, size_t top) {
  static const auto real =
      Next<decltype(get_token_probabilities)>("_Z23get_token_probabilitiesP13llama_contextim");
  const Stopwatch stopwatch;
  return real(context, index, top);
}
