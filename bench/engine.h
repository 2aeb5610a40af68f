// Timing inside llama.cpp, where a model has just written the row and pushed the sampler's own
// memory out of the caches.

#ifndef KBT_BENCH_ENGINE_H_
#define KBT_BENCH_ENGINE_H_

#include <map>
#include <string>
#include <vector>

#include "bench/rotation.h"
#include "bench/timing.h"
#include "examples/llama/model.h"

namespace kbt::bench {

// The model reads one fixed text, a token at a time, so that every contender gets the same rows.
class Engine {
 public:
  explicit Engine(const std::string& gguf);

  const Rotation& rows() const { return rows_; }

  // As kbt::bench::Time, for contenders that read rows(), with a step of the model before each
  // call.
  std::map<std::string, double> Time(const Contenders& contenders);

 private:
  const float* Step(size_t index) const;
  Source CopyRows() const;

  Model model_;
  std::vector<llama_token> text_;
  Rotation rows_;
};

}  // namespace kbt::bench

#endif  // KBT_BENCH_ENGINE_H_
