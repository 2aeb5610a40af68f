#include "bench/engine.h"

#include <algorithm>
#include <chrono>

namespace kbt::bench {

Engine::Engine(const std::string& gguf)
    : model_(gguf),
      text_(model_.Tokenize("Water boils at a lower temperature on a mountain than it does at sea "
                            "level, because the air pressure is lower.")),
      rows_(CopyRows(), 8) {}

const float* Engine::Step(size_t index) const {
  if (index == 0) llama_memory_clear(llama_get_memory(model_.context()), false);
  model_.Read({text_[index]});
  return llama_get_logits_ith(model_.context(), -1);
}

Source Engine::CopyRows() const {
  Source source;
  for (size_t i = 0; i < text_.size(); ++i) {
    const float* row = Step(i);
    source.rows.emplace_back(row, row + llama_vocab_n_tokens(model_.vocab()));
  }
  return source;
}

std::map<std::string, double> Engine::Time(const Contenders& contenders) {
  using Clock = std::chrono::steady_clock;
  constexpr size_t kTurns = 7;
  std::map<std::string, std::vector<double>> turns;
  for (size_t turn = 0; turn < kTurns; ++turn) {
    for (const auto& [name, handle] : contenders) {
      std::chrono::duration<double, std::micro> total = {};
      for (size_t i = 0; i < text_.size(); ++i) {
        rows_.StandIn(Step(i));
        const Clock::time_point start = Clock::now();
        handle(0);
        total += Clock::now() - start;
      }
      turns[name].push_back(total.count() / static_cast<double>(text_.size()));
    }
  }
  rows_.StandIn(nullptr);
  std::map<std::string, double> medians;
  for (auto& [name, micros] : turns) {
    std::ranges::sort(micros);
    medians[name] = micros[kTurns / 2];
  }
  return medians;
}

}  // namespace kbt::bench
