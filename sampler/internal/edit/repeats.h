// Finds where the ending of a text has occurred before, for DRY and no-repeat-ngram.

#ifndef KBT_SAMPLER_INTERNAL_EDIT_REPEATS_H_
#define KBT_SAMPLER_INTERNAL_EDIT_REPEATS_H_

#include <cstddef>
#include <cstdint>
#include <span>

#include "sampler/internal/kernels/buffer.h"
#include "sampler/logits.h"

namespace kbt::internal {

// Writing `next` would prolong a repeat of this many tokens.
struct Repeat {
  Token next;
  uint32_t length;
};

class RepeatFinder {
 public:
  // One for each token that continues a repeat of at least `least` tokens, with its longest.
  // Any id may be part of a repeat, but only those from 0 and below `vocab_size` are listed.
  // Valid until the next call; takes time linear in the text.
  std::span<const Repeat> Find(std::span<const Token> text, size_t least, size_t vocab_size);

 private:
  Buffer<uint32_t> length_at_shift_;
  Buffer<uint32_t> longest_of_token_;
  Buffer<Repeat> repeats_;
};

}  // namespace kbt::internal

#endif  // KBT_SAMPLER_INTERNAL_EDIT_REPEATS_H_
