// A shortcut for a grammar that forbids most tokens, as JSON's does between its values.
//
// A grammar of characters allows a token if its text can continue the output. So if it refuses a
// token, it refuses every token whose text starts with that one's, and a few short tokens settle
// most of a vocabulary. That fails for end tokens, and for rules that name tokens, such as <[7]>.

#ifndef KBT_SAMPLER_LLAMA_PRELOAD_PREFIXES_H_
#define KBT_SAMPLER_LLAMA_PRELOAD_PREFIXES_H_

#include <optional>
#include <string_view>
#include <vector>

#include "sampler/dialects.h"

namespace kbt::preload {

// Whether these GBNF rules have only the syntax that matches characters.
bool MatchesOnlyText(std::string_view rules);

class Prefixes {
 public:
  Prefixes() = default;
  explicit Prefixes(const Vocabulary& vocabulary);

  // A bitmask of the tokens that it may allow; none if it allows many characters.
  std::optional<std::vector<uint32_t>> MaskOf(const LazyMask& grammar) const;

 private:
  struct Prefix {
    Token id;
    std::vector<Token> tokens = {};  // Those that start with it, and with no child of it.
    std::vector<Prefix> children = {};
  };

  std::vector<Prefix> characters_;  // Tokens of one ASCII character, with those of two as children.
  std::vector<uint32_t> others_;    // A bitmask of the tokens that start with none of them.
};

}  // namespace kbt::preload

#endif  // KBT_SAMPLER_LLAMA_PRELOAD_PREFIXES_H_
