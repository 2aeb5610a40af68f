#include "sampler/internal/edit/sampler_state.h"

#include "sampler/internal/rules/option_table.h"

namespace kbt::internal {

absl::Status SamplerState::CheckIdsFit(size_t vocab_size) const {
  if (highest_option_id < static_cast<Token>(vocab_size)) return absl::OkStatus();
  return CheckIds(options, vocab_size);
}

uint64_t SamplerState::Fingerprint() {
  if (!options_digest) options_digest = Digest(options);
  return Word(Word(noise().key(), history.prompt().size()), *options_digest);
}

}  // namespace kbt::internal
