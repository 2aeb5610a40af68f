// The decode loop of docs/guide.md, in C++. Usage: loop_in_cpp MODEL.gguf

#include <cstdio>
#include <span>
#include <vector>

#include "examples/guide/engine.h"
#include "sampler/sampler.h"

namespace {

absl::Status Answer(Engine engine, kbt::Sampler& sampler, const char* turn, kbt::Mask mask) {
  kbt::Token ids[MOST_TOKENS];
  const size_t count = Tokenize(engine, turn, ids);
  if (absl::Status status = sampler.AppendPrompt({ids, count}); !status.ok()) return status;
  const float* row = Read(engine, ids, count);
  kbt::Logprobs logprobs;
  double total = 0;
  for (int step = 0; step < MOST_TOKENS; ++step) {
    absl::StatusOr<kbt::Token> token =
        sampler.Sample(std::span(row, engine.vocab_size), step == 0 ? mask : std::nullopt,
                       {.scale = kbt::Scale::kRaw}, logprobs);
    if (!token.ok()) return token.status();
    total += logprobs.logprob;
    row = Read(engine, &*token, 1);
    if (IsEnd(engine, *token)) break;
    PrintToken(engine, *token);
  }
  std::printf(" [logprob %.1f]\n", total);
  return absl::OkStatus();
}

absl::Status Chat(Engine engine) {
  auto sampler = kbt::Sampler::Create({.temperature = 0.5, .min_p = 0.1, .seed = 1});
  if (!sampler.ok()) return sampler.status();
  const kbt::Token allowed[] = {FirstToken(engine, "Yes"), FirstToken(engine, "No")};
  const std::vector<uint32_t> yes_or_no = kbt::PackMask(allowed);

  const absl::Status first = Answer(engine, *sampler, kFirstTurn, yes_or_no);
  return first.ok() ? Answer(engine, *sampler, kSecondTurn, std::nullopt) : first;
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 2) Stop("usage: loop_in_cpp MODEL.gguf");
  const Engine engine = OpenEngine(argv[1]);
  if (const absl::Status status = Chat(engine); !status.ok()) Stop(status.ToString().c_str());
  CloseEngine(engine);
}
