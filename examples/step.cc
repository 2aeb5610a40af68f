// What an engine asks of a sampler, on made-up logits.

#include <bit>
#include <iostream>
#include <vector>

#include "sampler/batch.h"
#include "sampler/sampler.h"
#include "sampler/saved.h"

constexpr size_t kVocabSize = 1000;
constexpr size_t kTexts = 4;

absl::Status Run() {
  std::vector<uint16_t> bits(kTexts * kVocabSize);  // A bfloat16 is the top half of a float.
  for (size_t i = 0; i < bits.size(); ++i)
    bits[i] = std::bit_cast<uint32_t>(static_cast<float>(i % kVocabSize) / 256) >> 16;

  auto sampler = kbt::Sampler::Create({.temperature = 0.8, .top_p = 0.9, .seed = 1});
  if (!sampler.ok()) return sampler.status();
  if (absl::Status status = sampler->Reset(std::vector<kbt::Token>{5, 6, 7}); !status.ok())
    return status;

  const std::vector<uint32_t> mask = kbt::PackMask({{10, 20, 999}});
  const kbt::Logits row(bits.data(), kVocabSize, kbt::DType::kBFloat16);
  kbt::Logprobs logprobs;
  const absl::StatusOr<kbt::Token> token = sampler->Sample(row, mask, {.top = 5}, logprobs);
  if (token.status().code() == kbt::kBadLogit) std::cerr << "The model overflowed.\n";
  if (!token.ok()) return token.status();
  std::cout << "Token " << *token << " has logprob " << logprobs.logprob << ".\n";

  // Four independent continuations, in one batch.
  std::vector<kbt::Sampler> branches;
  branches.reserve(kTexts);
  std::vector<kbt::Slot> slots(kTexts);
  for (size_t i = 0; i < kTexts; ++i) slots[i].sampler = &branches.emplace_back(sampler->Branch(i));
  const kbt::LogitMatrix rows(bits.data(), kTexts, kVocabSize, kbt::DType::kBFloat16);
  if (absl::Status status = kbt::SampleBatch(rows, slots); !status.ok()) return status;
  for (const kbt::Slot& slot : slots) {
    if (!slot.token.ok()) return slot.token.status();
    std::cout << "A branch goes on with " << *slot.token << ".\n";
  }

  // A sampler that is loaded, in any process, goes on as the saved one would.
  absl::StatusOr<kbt::Sampler> resumed = kbt::Load(kbt::Save(branches[0]));
  if (!resumed.ok()) return resumed.status();
  return resumed->Sample(row).value() == branches[0].Sample(row).value()
             ? absl::OkStatus()
             : absl::InternalError("the resumed sampler drew another token");
}

int main() {
  const absl::Status status = Run();
  if (!status.ok()) std::cerr << status << '\n';
  return status.ok() ? 0 : 1;
}
