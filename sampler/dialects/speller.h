// Turns text into ids from the tokens' own bytes. A tokenizer alone will not do: SentencePiece's
// puts a space before any text, and knows only one of the ways to write it.

#ifndef KBT_SAMPLER_DIALECTS_SPELLER_H_
#define KBT_SAMPLER_DIALECTS_SPELLER_H_

#include <algorithm>
#include <iterator>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "sampler/dialects.h"

namespace kbt::internal {

// A tokenizer need not know special tokens. So any part in brackets for which `find` gives an id
// becomes that token, and `tokenize` gets the text between those.
template <class Find, class Tokenize>
std::vector<Token> SplitAtSpecialTokens(std::string_view text, Find find, Tokenize tokenize) {
  constexpr size_t kLongestToken = 256;
  std::vector<Token> ids;
  const auto add = [&](std::string_view plain) {
    if (!plain.empty()) std::ranges::copy(tokenize(plain), std::back_inserter(ids));
  };
  for (size_t open = 0; (open = text.find_first_of("<[", open)) != text.npos;) {
    const size_t close =
        text.substr(0, open + kLongestToken).find(text[open] == '<' ? '>' : ']', open);
    const std::optional<Token> id =
        close == text.npos ? std::nullopt : find(text.substr(open, close + 1 - open));
    if (!id) {
      ++open;
      continue;
    }
    add(text.substr(0, open));
    ids.push_back(*id);
    text.remove_prefix(close + 1);
    open = 0;
  }
  add(text);
  return ids;
}

class Speller {
 public:
  // For these texts only, each with or without a space before it.
  Speller(const Vocabulary& vocabulary, std::span<const std::string> texts);

  // Each gives nothing if no tokens spell the text.
  std::span<const Token> TokensThatAre(std::string_view text) const;
  std::vector<Token> Usual(std::string_view text) const;  // As the model would write it.
  // The usual way, and the others that take the fewest tokens.
  std::vector<std::vector<Token>> Ways(std::string_view text) const;

 private:
  // A lone byte has a low id, and is the rarer twin of any token that has its text.
  std::optional<Token> Find(std::string_view text) const;
  bool Spell(std::span<const Token> ids, std::string_view text) const;
  std::vector<Token> Merge(std::string_view text) const;
  std::vector<std::vector<Token>> Shortest(std::string_view text) const;

  const Vocabulary& vocabulary_;
  std::unordered_map<std::string_view, std::vector<Token>> ids_;
  size_t longest_ = 0;
};

}  // namespace kbt::internal

#endif  // KBT_SAMPLER_DIALECTS_SPELLER_H_
