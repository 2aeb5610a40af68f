// The KL divergence from a fixed q to the softmax, reached in three ways.

#include <cmath>
#include <cstdio>
#include <vector>

#include "sampler/boltzmann/ensemble.h"
#include "sampler/softmax.h"

int main() {
  const std::vector<float> logits = {3, 1, 0.2f};
  const std::vector<double> q = {0.6, 0.3, 0.1};
  std::printf("  T       KL   cross-entropy - S[q]   (F[q] - F) / T\n");
  for (const double t : {0.3, 1.0, 1.7}) {
    const std::vector<double> p = kbt::Softmax(logits, t).value();
    double divergence = 0;
    double cross_entropy = 0;
    double entropy = 0;
    double energy = 0;
    for (size_t i = 0; i < q.size(); ++i) {
      divergence += q[i] * std::log(q[i] / p[i]);
      cross_entropy -= q[i] * std::log(p[i]);
      entropy -= q[i] * std::log(q[i]);
      energy -= q[i] * logits[i];
    }
    const double gap = (energy - t * entropy) - kbt::Measure(logits, t).value().free_energy;
    std::printf("%3.1f %8.4f %13.4f - %.4f %16.4f\n", t, divergence, cross_entropy, entropy,
                gap / t);
  }
}
