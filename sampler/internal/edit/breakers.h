// DRY's sequence breakers, indexed by their first token.

#ifndef KBT_SAMPLER_INTERNAL_EDIT_BREAKERS_H_
#define KBT_SAMPLER_INTERNAL_EDIT_BREAKERS_H_

#include <cstddef>
#include <cstdint>
#include <map>
#include <span>
#include <utility>
#include <vector>

#include "sampler/options.h"

namespace kbt::internal {

// The tails, which are the tokens after the first, lie in tries. A BreakerSet has one trie for all
// its first tokens, so it takes the sum of its two lists and not their product.
class Breakers {
 public:
  explicit Breakers(const Options& options);

  bool IsOneAlone(Token id) const;

  // Counts from the breaker that starts latest, and stops looking once the answer is `enough`.
  size_t TokensSince(std::span<const Token> text, size_t enough) const;

 private:
  using Node = uint32_t;
  struct Start {
    Token first;
    Node tails;
  };

  Node NewNode();
  void Insert(Node root, std::span<const Token> tail);
  std::span<const Start> StartsOf(Token first) const;
  size_t LongestAtStartOf(std::span<const Token> text) const;  // 0 if none is.

  std::vector<Start> starts_;  // Sorted by their first token.
  std::map<std::pair<Node, Token>, Node> children_;
  std::vector<bool> ends_a_breaker_;  // For each node.
  size_t longest_ = 0;
};

}  // namespace kbt::internal

#endif  // KBT_SAMPLER_INTERNAL_EDIT_BREAKERS_H_
