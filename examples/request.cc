// One step of a server: another engine's request, a grammar's mask, and logprobs.

#include <iostream>
#include <vector>

#include "sampler/dialects.h"
#include "sampler/sampler.h"

absl::Status Serve(std::string_view request, kbt::Logits logits, kbt::Mask grammar) {
  const absl::StatusOr<kbt::Options> options = kbt::ReadOptions(request, kbt::Dialect::kOpenAi);
  if (!options.ok()) return options.status();
  absl::StatusOr<kbt::Sampler> sampler = kbt::Sampler::Create(*options);
  if (!sampler.ok()) return sampler.status();

  kbt::Logprobs logprobs;
  const absl::StatusOr<kbt::Token> token = sampler->Sample(logits, grammar, {.top = 2}, logprobs);
  if (!token.ok()) return token.status();
  std::cout << *token << " has logprob " << logprobs.logprob << '\n';
  return absl::OkStatus();
}

int main() {
  const std::vector<float> logits = {3, 1, 0.2f};
  const std::vector<uint32_t> all_but_token_0 = {0b110};
  const absl::Status status =
      Serve(R"({"model": "m", "temperature": 0.7, "seed": 1})", logits, all_but_token_0);
  if (!status.ok()) std::cerr << status << '\n';
  return status.ok() ? 0 : 1;
}
