// Writes text from a GGUF model, with kbt choosing each token.

#include <exception>
#include <iostream>

#include "examples/llama/model.h"
#include "kbt_llama.h"

int main(int argc, char** argv) try {
  if (argc != 4) throw std::runtime_error("usage: generate MODEL.gguf PROMPT REQUEST_JSON");
  Model model(argv[1]);
  const SamplerPtr sampler(kbt_llama::init(model.get(), argv[3]));
  if (!sampler) throw std::runtime_error(kbt_last_error());
  const std::vector<llama_token> tokens =
      model.Generate(argv[2], 24, sampler.get(), kbt_llama::sample);
  if (kbt_llama::status(sampler.get()) != KBT_OK)
    throw std::runtime_error(kbt_llama::message(sampler.get()));
  std::cout << argv[2] << model.Text(tokens) << '\n';
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
