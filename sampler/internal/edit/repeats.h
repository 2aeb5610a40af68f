// Finds where the ending of a text has occurred before, for DRY and no-repeat-ngram, by reading all
// of it. For a long text, RepeatIndex saves that.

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

  // For another search, of a text of this size: Begin, List any repeats, and get what Find gives.
  void Begin(size_t size, size_t vocab_size);
  void List(Token next, size_t length) {
    if (static_cast<size_t>(next) < vocab_size_)
      repeats_[count_++] = {next, static_cast<uint32_t>(length)};
  }
  std::span<const Repeat> LongestOfEach();

  // Scratch memory for RepeatIndex::Find.
  struct Subtree {
    struct Bound {
      Token token;
      bool has_lead;   // If not, it says nothing of the subtree.
      bool faces_key;  // The key that is sought for its token lies on the subtree's side of it.
    };
    uint32_t root;
    Bound bounds[2];
  };
  Subtree* Stack(size_t size) { return stack_.Fit(size); }

 private:
  size_t count_ = 0;
  size_t vocab_size_ = 0;
  Buffer<Subtree> stack_;
  Buffer<uint32_t> length_at_shift_;
  Buffer<uint32_t> longest_of_token_;
  Buffer<Repeat> repeats_;
};

}  // namespace kbt::internal

#endif  // KBT_SAMPLER_INTERNAL_EDIT_REPEATS_H_
