// Counting the states of a growing bath gives the softmax.

#include "sampler/boltzmann/heat_bath.h"

#include <cmath>
#include <cstdio>
#include <vector>

#include "sampler/softmax.h"

int main() {
  const std::vector<float> logits = {3, 1, 0.2f};
  std::printf("%11s %7s %26s   %s\n", "oscillators", "quanta", "log10 of the states",
              "share of the states");
  for (const int oscillators : {3, 10, 100, 1000, 100'000}) {
    const auto counts = kbt::CountStates(logits, {.oscillators = oscillators, .quantum = 0.2});
    if (!counts.ok()) return 1;
    std::printf("%11d %7.0f", oscillators, static_cast<double>(counts->quanta));
    for (const double log_states : counts->log_states)
      std::printf(" %8.1f", log_states / std::log(10));
    for (const double p : counts->probabilities) std::printf("   %.4f", p);
    std::printf("\n");
  }
  const auto softmax = kbt::Softmax(logits);
  if (!softmax.ok()) return 1;
  std::printf("%46s", "softmax");
  for (const double p : *softmax) std::printf("   %.4f", p);
  std::printf("\n");
}
