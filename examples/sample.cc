#include <iostream>
#include <vector>

#include "sampler/sampler.h"

int main() {
  auto sampler = kbt::Sampler::Create({.temperature = 0.8, .top_p = 0.9, .seed = 1});
  if (!sampler.ok()) return 1;
  const std::vector<float> logits = {3, 1, 0.2f};  // Or f16, or bf16.
  const absl::StatusOr<kbt::Token> token = sampler->Sample(logits);
  if (!token.ok()) return 1;  // token.status() names the cause.
  std::cout << *token << '\n';
}
