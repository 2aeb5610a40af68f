// The tokens of a prompt and its output so far, and running counts over a window of them. An id
// may have no logit, as an image's placeholder has none, and may be negative.

#ifndef KBT_SAMPLER_INTERNAL_EDIT_HISTORY_H_
#define KBT_SAMPLER_INTERNAL_EDIT_HISTORY_H_

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "sampler/internal/rules/bans.h"
#include "sampler/internal/rules/option_table.h"
#include "sampler/logits.h"
#include "sampler/options.h"

namespace kbt::internal {

// For a hash table of tokens. It differs between processes, so no prompt can be built to collide.
uint64_t Salt();

// The part of a history that an edit sees: always an ending of it.
struct Scope {
  int64_t window = kWholeHistory;
  bool with_prompt = true;
  bool operator==(const Scope&) const = default;
};

class History {
 public:
  History() = default;
  explicit History(std::span<const Token> prompt);

  void Push(Token token);
  void Truncate(size_t size);  // Not into the prompt.
  void EndPrompt();            // The output joins the prompt.

  std::span<const Token> tokens() const { return tokens_; }
  std::span<const Token> prompt() const { return tokens().first(prompt_size_); }
  std::span<const Token> output() const { return tokens().subspan(prompt_size_); }
  std::span<const Token> Within(Scope scope) const {
    return tokens().subspan(Start(scope, tokens_.size()));
  }

  // Where the scope starts, when the history has this size.
  size_t Start(Scope scope, size_t size) const;

  uint64_t digest() const { return digest_; }
  uint64_t DigestOfFirst(size_t size) const;  // At the cost of the tokens after them.
  uint64_t prompt_digest() const { return prompt_digest_; }

 private:
  std::vector<Token> tokens_;
  size_t prompt_size_ = 0;
  uint64_t digest_ = 0;
  uint64_t prompt_digest_ = 0;
};

// How often each token occurs in a scope.
class Tally {
 public:
  struct Count {
    Token id;
    int32_t times;
  };

  Tally(Scope scope, const History& history);

  // Slides to where the scope lies in the first `size` tokens, at the cost of the distance moved.
  // The history must still hold the tokens that were counted.
  void MoveTo(const History& history, size_t size);

  // So that moving by one token allocates nothing, and cannot fail halfway.
  void MakeRoomForOne();

  // Call after History::EndPrompt. It allocates nothing.
  void EndPrompt(const History& history);

  Scope scope() const { return scope_; }
  std::span<const Count> counts() const { return counts_; }

 private:
  size_t HomeOf(Token id) const;
  size_t SlotOf(Token id) const;  // Where it is, or else the free slot where it would go.
  void Add(Token id);
  void Remove(Token id);

  Scope scope_;
  size_t begin_;
  size_t end_;
  std::vector<Count> counts_;  // Dense, since every step walks them all.
  // A hash table of places in counts_, with linear probing. Abseil's is left corrupt when it runs
  // out of memory, and the standard one allocates for each token.
  std::vector<uint32_t> slots_;
};

}  // namespace kbt::internal

#endif  // KBT_SAMPLER_INTERNAL_EDIT_HISTORY_H_
