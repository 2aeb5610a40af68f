// Whether the head gains for one context. That depends on the CPU, the weights' type, the rows in a
// step and the requests, so it is measured.

#ifndef KBT_SAMPLER_LLAMA_PRELOAD_PAYOFF_H_
#define KBT_SAMPLER_LLAMA_PRELOAD_PAYOFF_H_

#include <algorithm>
#include <cstdint>
#include <map>

namespace kbt::preload {

class Payoff {
 public:
  // Asked once a step. The first steps of each size go to the engine, to be timed.
  bool ShouldSkip(int64_t rows) {
    const Product& product = products_[rows];
    if (product.timings < kTimings) return false;
    if (static_cast<double>(rows) * seconds_a_row_ < product.seconds) return true;
    seconds_a_row_ *= kHope;
    return false;
  }

  void EngineTook(int64_t rows, double seconds) {
    Product& product = products_[rows];
    product.seconds = product.timings++ == 0 ? seconds : std::min(product.seconds, seconds);
  }
  bool IsTimed(int64_t rows) { return products_[rows].timings >= kTimings; }

  void KbtTook(int64_t rows, double seconds) {
    steps_ = std::min(steps_ + 1, kStepsAveraged);
    seconds_a_row_ += (seconds / static_cast<double>(rows) - seconds_a_row_) / steps_;
  }

 private:
  static constexpr int kTimings = 3;
  static constexpr int kStepsAveraged = 16;
  // The estimate of kbt's cost decays by this at each step that the engine takes, so that kbt is
  // timed again after the requests change.
  static constexpr double kHope = 0.999;

  struct Product {
    int timings = 0;
    double seconds = 0;  // The least.
  };
  std::map<int64_t, Product> products_;  // By rows.
  double seconds_a_row_ = 0;
  int steps_ = 0;
};

}  // namespace kbt::preload

#endif  // KBT_SAMPLER_LLAMA_PRELOAD_PAYOFF_H_
