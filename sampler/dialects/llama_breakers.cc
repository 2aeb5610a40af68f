// llama.cpp's DRY breakers are text. A token that holds a breaker is one by itself, and a token
// that ends in the start of one is one when the rest follows.

#include <algorithm>
#include <array>
#include <bit>
#include <map>
#include <string>

#include "sampler/dialects/readers.h"

namespace kbt::internal {
namespace {

constexpr size_t kMostBreakers = 64;  // These three are llama.cpp's.
constexpr size_t kMostBreakerBytes = 40;
constexpr size_t kLongestTail = 20;

using Bits = uint64_t;  // One for each breaker.

// Matches all the breakers at once, so that a request takes one pass over the vocabulary.
class Matcher {
 public:
  explicit Matcher(std::span<const std::string> breakers) : with_byte_at_(kMostBreakerBytes) {
    for (size_t b = 0; b < breakers.size(); ++b) {
      for (size_t i = 0; i < breakers[b].size(); ++i)
        with_byte_at_[i][static_cast<uint8_t>(breakers[b][i])] |= Bits{1} << b;
      of_length_[breakers[b].size()] |= Bits{1} << b;
    }
  }

  // Returns the breakers that the text holds. Calls `ends_in(n, bits)` for the others, if it ends
  // in their first n bytes.
  template <class EndsIn>
  Bits Match(std::string_view text, EndsIn ends_in) const {
    Bits held = 0;
    for (size_t start = 0; start < text.size(); ++start) {
      Bits alive = ~Bits{0};
      size_t n = 0;
      while (alive != 0 && start + n < text.size() && n < kMostBreakerBytes) {
        alive &= with_byte_at_[n][static_cast<uint8_t>(text[start + n])];
        held |= alive & of_length_[++n];
      }
      // `held` is final for these breakers: from any later start, too little of the text is left.
      if (start + n == text.size() && (alive & ~held) != 0) ends_in(n, alive & ~held);
    }
    return held;
  }

 private:
  std::vector<std::array<Bits, 256>> with_byte_at_;
  std::array<Bits, kMostBreakerBytes + 1> of_length_ = {};
};

std::vector<BreakerSet> FindSets(Request& request, std::span<const std::string> breakers) {
  const Matcher matcher(breakers);
  const std::span<const std::string> texts = request.Texts("dry_sequence_breakers");
  std::vector<Token> holders;
  std::map<std::pair<size_t, Bits>, std::vector<Token>> starters;
  for (Token id = 0; id < std::ssize(texts); ++id) {
    const auto ends_in = [&](size_t n, Bits bits) { starters[{n, bits}].push_back(id); };
    if (matcher.Match(texts[id], ends_in) != 0) holders.push_back(id);
  }

  std::vector<BreakerSet> sets = {{std::move(holders), {{}}}};
  for (auto& [start, ids] : starters) {
    sets.push_back({std::move(ids), {}});
    for (Bits bits = start.second; bits != 0 && request.status().ok(); bits &= bits - 1) {
      const std::string_view breaker = breakers[std::countr_zero(bits)];
      std::vector<Token> tail =
          request.Tokenize(absl::StrCat("dry_sequence_breakers: ", DescribeWords(breaker)),
                           breaker.substr(start.first));
      tail.resize(std::min(tail.size(), kLongestTail));
      sets.back().tails.push_back(std::move(tail));
    }
  }
  return sets;
}

}  // namespace

void ReadBreakers(Request& request, Options& o) {
  auto breakers =
      request.Get<std::vector<std::string>>("dry_sequence_breakers", {"\n", ":", "\"", "*"});
  for (std::string& breaker : breakers) breaker.resize(std::min(breaker.size(), kMostBreakerBytes));
  std::erase(breakers, "");
  std::ranges::sort(breakers);
  breakers.erase(std::ranges::unique(breakers).begin(), breakers.end());
  if (breakers.size() > kMostBreakers) {
    return request.Fail("dry_sequence_breakers",
                        absl::StrCat("the limit is ", kMostBreakers, "; got ", breakers.size()));
  }
  o.dry_sequence_breakers.clear();
  o.dry_breaker_sets.clear();
  if (!breakers.empty()) o.dry_breaker_sets = FindSets(request, breakers);
}

}  // namespace kbt::internal
