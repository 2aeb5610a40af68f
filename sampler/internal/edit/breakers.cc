#include "sampler/internal/edit/breakers.h"

#include <algorithm>

namespace kbt::internal {

Breakers::Breakers(const Options& options) {
  std::map<Token, Node> roots;
  for (const std::span<const Token> ids : options.dry_sequence_breakers) {
    const auto [root, is_new] = roots.try_emplace(ids.front());
    if (is_new) starts_.push_back({ids.front(), root->second = NewNode()});
    Insert(root->second, ids.subspan(1));
  }
  for (const BreakerSet& set : options.dry_breaker_sets) {
    const Node root = NewNode();
    for (const std::vector<Token>& tail : set.tails) Insert(root, tail);
    for (const Token first : set.firsts) starts_.push_back({first, root});
  }
  std::ranges::sort(starts_, {}, &Start::first);
}

Breakers::Node Breakers::NewNode() {
  ends_a_breaker_.push_back(false);
  return static_cast<Node>(ends_a_breaker_.size() - 1);
}

void Breakers::Insert(Node root, std::span<const Token> tail) {
  Node node = root;
  for (const Token id : tail) {
    const auto [child, is_new] = children_.try_emplace({node, id});
    if (is_new) child->second = NewNode();
    node = child->second;
  }
  ends_a_breaker_[node] = true;
  longest_ = std::max(longest_, 1 + tail.size());
}

std::span<const Breakers::Start> Breakers::StartsOf(Token first) const {
  return std::ranges::equal_range(starts_, first, {}, &Start::first);
}

bool Breakers::IsOneAlone(Token id) const { return LongestAtStartOf({&id, 1}) > 0; }

size_t Breakers::LongestAtStartOf(std::span<const Token> text) const {
  size_t longest = 0;
  for (const Start start : StartsOf(text.front())) {
    Node node = start.tails;
    for (size_t length = 1;; ++length) {
      if (ends_a_breaker_[node]) longest = std::max(longest, length);
      const auto child =
          length < text.size() ? children_.find({node, text[length]}) : children_.end();
      if (child == children_.end()) break;
      node = child->second;
    }
  }
  return longest;
}

size_t Breakers::TokensSince(std::span<const Token> text, size_t enough) const {
  for (size_t count = 1; count <= std::min(text.size(), enough + longest_); ++count) {
    if (const size_t length = LongestAtStartOf(text.last(count)); length > 0) return count - length;
  }
  return enough;
}

}  // namespace kbt::internal
