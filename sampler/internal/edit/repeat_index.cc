#include "sampler/internal/edit/repeat_index.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "sampler/internal/rules/noise.h"

namespace kbt::internal {
namespace {

// The depth bounds the cost of a comparison. It is past 160, where DRY's default stops growing.
constexpr size_t kDeepest = 256;
constexpr size_t kTreeBits = 12;

// A window up to this long is quicker to search than to index.
constexpr int64_t kShortWindow = 4096;

// The order of tokens in a key. It is scattered, so that rising ids do not make a tree a list.
uint32_t Order(Token token) { return static_cast<uint32_t>(token) * 0x9E3779B9u; }

}  // namespace

RepeatIndex::RepeatIndex(RepeatRule rule, const History& history)
    : rule_(rule),
      lead_(std::clamp<size_t>(rule.least, 1, 2)),
      depth_(std::clamp<size_t>(rule.most, 1, kDeepest)),
      first_(std::max(rule.scope.with_prompt ? 0 : history.prompt().size(), lead_)) {
  if (rule.scope.window != kWholeHistory && rule.scope.window <= kShortWindow) return;
  roots_.resize(size_t{1} << kTreeBits);
  if (rule.least == 0) seen_.emplace_back(rule.scope, history);
  const size_t size = history.tokens().size();
  nodes_.reserve(size - std::min(size, first_));
  MoveTo(history, size);
}

void RepeatIndex::MakeRoomForOne() {
  for (Tally& seen : seen_) seen.MakeRoomForOne();
  if (!roots_.empty() && nodes_.size() == nodes_.capacity()) nodes_.reserve(2 * nodes_.size() + 16);
}

void RepeatIndex::MoveTo(const History& history, size_t size) {
  if (roots_.empty()) return;
  for (Tally& seen : seen_) seen.MoveTo(history, size);
  const size_t count = size - std::min(size, first_);
  while (nodes_.size() < count) Add(history.tokens().data());
  while (nodes_.size() > count) RemoveNewest(history.tokens().data());
}

void RepeatIndex::EndPrompt(const History& history) {
  if (rule_.scope.with_prompt) return;
  first_ = std::max(history.prompt().size(), lead_);
  std::ranges::fill(roots_, kNone);
  nodes_.clear();
  for (Tally& seen : seen_) seen.EndPrompt(history);
}

size_t RepeatIndex::TreeOf(const Token* text, size_t position) const {
  uint64_t hash = 0;
  for (size_t i = 1; i <= lead_; ++i) hash = Word(hash, IndexOf(text[position - i]));
  return hash >> (64 - kTreeBits);
}

RepeatIndex::Comparison RepeatIndex::CompareLeads(const Token* text, size_t a, size_t b) const {
  for (size_t i = 1; i <= lead_; ++i) {
    if (text[a - i] != text[b - i]) return {i - 1, Order(text[a - i]) > Order(text[b - i])};
  }
  return {lead_, false};
}

// Of positions with the same lead, of which `b` is the older. The start of the text comes first.
RepeatIndex::Comparison RepeatIndex::CompareRest(const Token* text, size_t a, size_t b) const {
  constexpr size_t kStride = 8;
  const size_t most = std::min(depth_, b);
  size_t length = lead_;
  while (length + kStride <= most &&
         std::memcmp(text + a - length - kStride, text + b - length - kStride,
                     kStride * sizeof(Token)) == 0) {
    length += kStride;
  }
  while (length < most && text[a - length - 1] == text[b - length - 1]) ++length;
  return {length, length == most || Order(text[a - length - 1]) > Order(text[b - length - 1])};
}

// The new node becomes the root, and the search for its key splits the old tree in two.
void RepeatIndex::Add(const Token* text) {
  const auto position = static_cast<Position>(first_ + nodes_.size());
  Node& node = nodes_.emplace_back();
  Position* ends[] = {&node.children[0], &node.children[1]};
  Position& root = roots_[TreeOf(text, position)];
  for (Position old = std::exchange(root, position); old != kNone;) {
    Comparison c = CompareLeads(text, position, old);
    if (c.length == lead_ && text[position] != text[old]) {
      c.is_after = Order(text[position]) > Order(text[old]);
    } else if (c.length == lead_) {
      c = CompareRest(text, position, old);
      if (c.length == depth_) {
        node.replaced = old;
        for (const int side : {0, 1}) *ends[side] = std::exchange(At(old).children[side], kNone);
        return;
      }
    }
    *ends[!c.is_after] = old;
    ends[!c.is_after] = &At(old).children[c.is_after];
    old = At(old).children[c.is_after];
  }
  *ends[0] = *ends[1] = kNone;
}

RepeatIndex::Position RepeatIndex::Join(Position lesser, Position greater) {
  Position root = kNone;
  Position* end = &root;
  while (lesser != kNone && greater != kNone) {
    const bool lesser_is_newer = lesser > greater;
    Position& newer = lesser_is_newer ? lesser : greater;
    *end = newer;
    end = &At(newer).children[lesser_is_newer];
    newer = *end;
  }
  *end = std::max(lesser, greater);
  return root;
}

void RepeatIndex::RemoveNewest(const Token* text) {
  const Node node = nodes_.back();
  nodes_.pop_back();
  roots_[TreeOf(text, first_ + nodes_.size())] =
      Join(Join(node.children[0], node.replaced), node.children[1]);
}

// It searches for the keys of all tokens at once. A subtree lies between two of its ancestors, and
// is passed over if they have one token, unless that token's key lies between them too.
//
// Say the text ends in "x a b", and the lead is "a b". Write a key as its token, and then the text
// before the lead. The search wants (c, x...), (d, x...) and so on. Take these nodes, in key order:
//
//   (c, p)   (c, q)   (c, w)   (c, y)   (d, r)
//
// Between (c, p) and (c, w) every node has the token c, and (c, x) lies beyond them both. So none
// of them matches longer than (c, w) does, and that subtree is passed over. Both of (c, w) and (c,
// y) face (c, x), so the subtree between them is searched. So is that between (c, y) and (d, r),
// which may hold any token that sorts between c and d.
std::span<const Repeat> RepeatIndex::Find(const History& history, RepeatFinder& finder,
                                          size_t vocab_size) const {
  const std::span<const Token> window = history.Within(rule_.scope);
  if (roots_.empty()) return finder.Find(window, rule_.least, vocab_size);
  if (window.size() <= rule_.least) return {};
  const Token* text = history.tokens().data();
  const size_t size = history.tokens().size();
  const size_t start = size - window.size();
  const size_t oldest = start + std::max<size_t>(rule_.least, 1);

  using Subtree = RepeatFinder::Subtree;
  Subtree* const bottom = finder.Stack(window.size());
  Subtree* top = bottom;
  const auto visit = [&](Position root, Subtree::Bound low, Subtree::Bound high) {
    const bool is_one_token = low.has_lead && high.has_lead && low.token == high.token;
    if (root >= oldest && (!is_one_token || (low.faces_key && high.faces_key)))
      *top++ = {root, {low, high}};
  };
  finder.Begin(window.size(), vocab_size);
  for (const Tally::Count count :
       seen_.empty() ? std::span<const Tally::Count>() : seen_[0].counts()) {
    if (count.times > (count.id == window[0] ? 1 : 0))
      finder.List(count.id, 0);  // The first follows nothing.
  }
  for (visit(roots_[TreeOf(text, size)], {}, {}); top != bottom;) {
    const auto [position, bounds] = *--top;
    const Position* children = At(position).children;
    if (const Comparison c = CompareLeads(text, size, position); c.length < lead_) {
      visit(children[c.is_after], bounds[0], bounds[1]);
      continue;
    }
    const Token token = text[position];
    const auto has_passed = [&](Subtree::Bound bound) {
      return bound.has_lead && bound.token == token && !bound.faces_key;
    };
    bool faces_key[2] = {false, false};
    if (!has_passed(bounds[0]) && !has_passed(bounds[1])) {
      const Comparison c = CompareRest(text, size, position);
      const size_t length = std::min(c.length, position - start);
      // The index cannot tell how much farther this one goes.
      if (length == depth_ && depth_ < rule_.most)
        return finder.Find(window, rule_.least, vocab_size);
      if (length >= rule_.least) finder.List(token, length);
      faces_key[c.is_after] = c.length < depth_;
    }
    visit(children[0], bounds[0], {token, true, faces_key[0]});
    visit(children[1], {token, true, faces_key[1]}, bounds[1]);
  }
  return finder.LongestOfEach();
}

}  // namespace kbt::internal
