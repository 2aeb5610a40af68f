#include "sampler/dialects/speller.h"

#include <bit>
#include <bitset>
#include <cstdint>

namespace kbt::internal {

// It indexes only the tokens whose pairs of bytes all occur in the texts, which are mostly few.
Speller::Speller(const Vocabulary& vocabulary, std::span<const std::string> texts)
    : vocabulary_(vocabulary) {
  const auto pair = [](uint8_t first, uint8_t second) { return first << 8 | second; };
  std::bitset<1 << 16> pairs;
  for (const std::string& text : texts) {
    for (size_t i = 0; i < text.size(); ++i) pairs[pair(i > 0 ? text[i - 1] : ' ', text[i])] = true;
  }
  const auto is_absent = [&](char first, char second) { return !pairs[pair(first, second)]; };
  for (Token id = 0; id < std::ssize(vocabulary.texts); ++id) {
    const std::string& text = vocabulary.texts[id];
    if (text.empty() || std::ranges::adjacent_find(text, is_absent) != text.end()) continue;
    ids_[text].push_back(id);
    longest_ = std::max(longest_, text.size());
  }
}

std::span<const Token> Speller::TokensThatAre(std::string_view text) const {
  const auto found = ids_.find(text);
  return found == ids_.end() ? std::span<const Token>() : found->second;
}

std::optional<Token> Speller::Find(std::string_view text) const {
  const std::span<const Token> ids = TokensThatAre(text);
  return ids.empty() ? std::nullopt : std::optional(ids.back());
}

bool Speller::Spell(std::span<const Token> ids, std::string_view text) const {
  std::string spelt;
  for (const Token id : ids) {
    if (static_cast<size_t>(id) >= vocabulary_.texts.size()) return false;
    spelt += vocabulary_.texts[id];
  }
  return spelt == text;
}

// Byte-pair encoding. A vocabulary lists its tokens in the order of their merges, so the lowest id
// comes first. A character that is a token starts whole, unless merges can build it.
std::vector<Token> Speller::Merge(std::string_view text) const {
  constexpr Token kNone = INT32_MAX;
  std::vector<size_t> starts;
  for (size_t at = 0; at <= text.size(); ++at) {
    starts.push_back(at);
    const int length = at < text.size() ? std::countl_one(static_cast<uint8_t>(text[at])) : 0;
    if (length > 2 && at + length <= text.size() && Find(text.substr(at, length)) &&
        !Find(text.substr(at, 2)) && !Find(text.substr(at + length - 2, 2))) {
      at += length - 1;
    }
  }
  const auto joined = [&](size_t first, size_t count) {
    if (first + count >= starts.size()) return kNone;
    return Find(text.substr(starts[first], starts[first + count] - starts[first])).value_or(kNone);
  };
  std::vector<Token> ids(starts.size() - 1);
  for (size_t i = 0; i < ids.size(); ++i) ids[i] = joined(i, 2);
  for (auto best = std::ranges::min_element(ids); *best != kNone;
       best = std::ranges::min_element(ids)) {
    const auto i = best - ids.begin();
    starts.erase(starts.begin() + i + 1);
    ids.erase(best + 1);
    ids[i] = joined(i, 2);
    if (i > 0) ids[i - 1] = joined(i - 1, 2);
  }
  for (size_t i = 0; i < ids.size(); ++i) ids[i] = joined(i, 1);
  return ids;
}

std::vector<std::vector<Token>> Speller::Shortest(std::string_view text) const {
  constexpr size_t kMostWays = 64;
  std::vector<size_t> fewest(text.size() + 1, text.size() + 1);  // For the text from each place on.
  fewest.back() = 0;
  const auto for_each_token = [&](size_t at, auto visit) {
    for (size_t size = std::min(longest_, text.size() - at); size > 0; --size) {
      for (const Token id : TokensThatAre(text.substr(at, size))) visit(id, at + size);
    }
  };
  for (size_t at = text.size(); at-- > 0;) {
    for_each_token(at,
                   [&](Token, size_t end) { fewest[at] = std::min(fewest[at], fewest[end] + 1); });
  }
  std::vector<std::vector<Token>> ways;
  std::vector<Token> way;
  const auto extend = [&](const auto& self, size_t at) -> void {
    if (at == text.size()) ways.push_back(way);
    for_each_token(at, [&](Token id, size_t end) {
      if (fewest[end] + 1 != fewest[at] || ways.size() == kMostWays) return;
      way.push_back(id);
      self(self, end);
      way.pop_back();
    });
  };
  if (!text.empty()) extend(extend, 0);
  return ways;
}

std::vector<Token> Speller::Usual(std::string_view text) const {
  const auto tokenize = [&](std::string_view plain) {
    std::vector<Token> ids;
    if (vocabulary_.tokenize) ids = vocabulary_.tokenize(plain);
    return Spell(ids, plain) ? ids : Merge(plain);
  };
  std::vector<Token> ids =
      SplitAtSpecialTokens(text, [&](std::string_view part) { return Find(part); }, tokenize);
  if (Spell(ids, text)) return ids;
  const std::vector<std::vector<Token>> ways = Shortest(text);
  return ways.empty() ? std::vector<Token>() : ways[0];
}

std::vector<std::vector<Token>> Speller::Ways(std::string_view text) const {
  std::vector<std::vector<Token>> ways = Shortest(text);
  if (ways.empty()) return ways;
  if (std::vector<Token> usual = Usual(text); std::ranges::count(ways, usual) == 0)
    ways.push_back(std::move(usual));
  return ways;
}

}  // namespace kbt::internal
