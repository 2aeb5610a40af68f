// kbt beside a bare read, llama.cpp's samplers and, if KBT_VLLM names them, vLLM's CPU kernels.

#include <dlfcn.h>

#include <cstdlib>
#include <stdexcept>

#include "bench/contest.h"
#include "bench/peers/vllm.h"
#include "tests/peers/llama_chain.h"

namespace kbt::bench {
namespace {

// Its time includes the filling of the array of candidates.
Contender Llama(const Setting& setting) {
  return [=](const Rotation& rotation) {
    const std::vector<Token> text = setting.Text(rotation.size());
    auto chain = std::make_shared<testing::LlamaChain>(setting.request, rotation.size());
    for (size_t i = 0; i < setting.history; ++i) chain->Accept(text[i]);
    return [=, &rotation, at = setting.history](size_t i, benchmark::State&) mutable {
      const llama_token_data_array& kept = chain->Apply(rotation.Floats(i));
      chain->Accept(setting.history > 0 ? text[at++ % text.size()] : kept.data[kept.selected].id);
    };
  };
}

// vLLM overwrites the row, so it has a copy of the rotation, which is mended off the clock.
Contender Vllm(const Setting& setting, const char* path) {
  void* library = dlopen(path, RTLD_NOW);
  if (!library) throw std::runtime_error(dlerror());
  const auto draw = reinterpret_cast<decltype(&VllmDraw)>(dlsym(library, "VllmDraw"));
  const Options o = setting.options();
  const VllmRequest request = {static_cast<float>(o.temperature), static_cast<float>(o.min_p),
                               static_cast<float>(o.top_p), static_cast<int32_t>(o.top_k),
                               static_cast<int64_t>(setting.logprobs)};
  return [=](const Rotation& rotation) {
    return [=, &rotation, copy = rotation, seed = 0](size_t i, benchmark::State& state) mutable {
      auto* row = const_cast<float*>(copy.Floats(i).data());
      benchmark::DoNotOptimize(draw(row, static_cast<int64_t>(copy.size()), &request, ++seed));
      if (request.temperature == 0) return;
      state.PauseTiming();
      std::ranges::copy(rotation.Floats(i), row);
      state.ResumeTiming();
    };
  };
}

void EnterAll(const std::vector<Source>& sources) {
  const char* vllm = std::getenv("KBT_VLLM");
  for (const Source& source : sources) {
    const Track track = TrackOf(source.name, source.rows);
    Enter("read", Read, track);
    for (const Setting& setting : CommonSettings()) {
      Enter("kbt/" + setting.name, Kbt(setting), track);
      if (setting.logprobs == 0) Enter("llama.cpp/" + setting.name, Llama(setting), track);
      if (vllm && setting.history == 0) Enter("vllm/" + setting.name, Vllm(setting, vllm), track);
    }
    for (const auto& settings : {FeatureSettings(), RepeatSettings()}) {
      for (const Setting& setting : settings) {
        // llama.cpp's samplers take no masks, nor options of kbt's own, and give no logprobs.
        if (setting.mask_density > 0 || setting.logprobs > 0 || setting.watermark_key ||
            setting.request.contains("kbt"))
          continue;
        Enter("kbt/" + setting.name, Kbt(setting), track);
        Enter("llama.cpp/" + setting.name, Llama(setting), track);
      }
    }
  }
}

}  // namespace
}  // namespace kbt::bench

int main(int argc, char** argv) {
  return kbt::bench::Main(argc, argv, {262'144}, kbt::bench::EnterAll);
}
