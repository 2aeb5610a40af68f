#include "sampler/llama/preload/prefixes.h"

#include <algorithm>
#include <unordered_map>

#include "absl/strings/ascii.h"

namespace kbt::preload {

constexpr size_t kAscii = 128;

bool MatchesOnlyText(std::string_view rules) {
  constexpr std::string_view kSyntax = "-_:=|()*+?{},. \t\r\n";
  for (size_t i = 0; i < rules.size(); ++i) {
    const char c = rules[i];
    if (c == '#') {
      i = std::min(rules.find_first_of("\r\n", i), rules.size());
    } else if (c == '"' || c == '[') {
      for (++i; i < rules.size() && rules[i] != (c == '[' ? ']' : '"'); ++i) i += rules[i] == '\\';
    } else if (!absl::ascii_isalnum(c) && kSyntax.find(c) == kSyntax.npos) {
      return false;
    }
  }
  return true;
}

Prefixes::Prefixes(const Vocabulary& vocabulary) : others_((vocabulary.texts.size() + 31) / 32) {
  std::vector<std::string_view> texts(vocabulary.texts.begin(), vocabulary.texts.end());
  for (const Token id : vocabulary.end_of_generation) texts[id] = "";
  std::unordered_map<std::string_view, Prefix*> by_text;
  characters_.reserve(kAscii);  // No Prefix may move.
  for (const size_t length : {1, 2}) {
    for (Token id = 0; id < std::ssize(texts); ++id) {
      const std::string_view text = texts[id];
      if (text.size() != length || text.back() == 0 || !absl::ascii_isascii(text.back()) ||
          by_text.contains(text))
        continue;
      if (length == 1) {
        by_text[text] = &characters_.emplace_back(Prefix{id});
        by_text[text]->children.reserve(kAscii);
      } else if (const auto parent = by_text.find(text.substr(0, 1)); parent != by_text.end()) {
        Prefix* const child = &parent->second->children.emplace_back(Prefix{id});
        by_text[text] = child;
      }
    }
  }
  for (Token id = 0; id < std::ssize(texts); ++id) {
    auto found = by_text.find(texts[id].substr(0, 2));
    if (found == by_text.end()) found = by_text.find(texts[id].substr(0, 1));
    if (found == by_text.end()) {
      others_[id / 32] |= 1u << id % 32;
    } else {
      found->second->tokens.push_back(id);
    }
  }
}

std::optional<std::vector<uint32_t>> Prefixes::MaskOf(const LazyMask& grammar) const {
  std::vector<const Prefix*> open;
  const auto add_allowed = [&](const std::vector<Prefix>& prefixes) {
    std::vector<Token> ids(prefixes.size());
    std::ranges::transform(prefixes, ids.begin(), &Prefix::id);
    std::vector<uint8_t> allowed(ids.size());
    grammar(ids, allowed);
    for (size_t i = 0; i < ids.size(); ++i) {
      if (allowed[i]) open.push_back(&prefixes[i]);
    }
  };
  add_allowed(characters_);
  if (open.size() >= characters_.size() / 4) return std::nullopt;
  for (size_t i = 0, count = open.size(); i < count; ++i) add_allowed(open[i]->children);
  std::vector<uint32_t> mask = others_;
  for (const Prefix* prefix : open) {
    for (const Token id : prefix->tokens) mask[id / 32] |= 1u << id % 32;
  }
  return mask;
}

}  // namespace kbt::preload
