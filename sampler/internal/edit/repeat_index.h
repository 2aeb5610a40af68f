// An index of a history, kept up to date as tokens come and go, that finds where its ending has
// occurred before without reading all of it.

#ifndef KBT_SAMPLER_INTERNAL_EDIT_REPEAT_INDEX_H_
#define KBT_SAMPLER_INTERNAL_EDIT_REPEAT_INDEX_H_

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "sampler/internal/edit/history.h"
#include "sampler/internal/edit/repeats.h"
#include "sampler/logits.h"

namespace kbt::internal {

// Which repeats an edit acts on.
struct RepeatRule {
  Scope scope;
  size_t least;  // The shortest.
  size_t most;   // A longer one is treated as one of this length.
  bool operator==(const RepeatRule&) const = default;
};

// Each position of the text is a node of a binary search tree. Its key is the one or two tokens
// before it (its *lead*), then its own token, and then the text before the lead, read backward.
// So for a token t, the position that best matches "the ending, then t" lies next to that key.
//
// A node is newer than all below it, as in the match finder of LZMA. The search for a key thus
// passes its nearest neighbours among the positions of every age, which serves any window. The
// keys fix the shape of such a tree, so removing the newest node gives back the earlier tree.
// Keys end at a fixed depth, and a node replaces an older one with the same key, so a text that
// loops does not grow the tree.
class RepeatIndex {
 public:
  RepeatIndex(RepeatRule rule, const History& history);

  const RepeatRule& rule() const { return rule_; }

  // As in Tally.
  void MakeRoomForOne();
  void MoveTo(const History& history, size_t size);
  void EndPrompt(const History& history);

  // As RepeatFinder::Find, for the rule's scope. A length may stop at the rule's `most`.
  std::span<const Repeat> Find(const History& history, RepeatFinder& finder,
                               size_t vocab_size) const;

 private:
  using Position = uint32_t;
  static constexpr Position kNone = 0;  // No repeat continues at position 0.

  struct Node {
    Position children[2] = {kNone, kNone};
    Position replaced = kNone;
  };

  struct Comparison {
    size_t length;  // How many of the tokens before the two positions agree, up to the depth.
    bool is_after;  // Whether the first key is the greater, if they differ.
  };

  Comparison CompareLeads(const Token* text, size_t a, size_t b) const;
  Comparison CompareRest(const Token* text, size_t a, size_t b) const;
  size_t TreeOf(const Token* text, size_t position) const;
  Node& At(Position position) { return nodes_[position - first_]; }
  const Node& At(Position position) const { return nodes_[position - first_]; }
  Position Join(Position lesser, Position greater);
  void Add(const Token* text);
  void RemoveNewest(const Token* text);

  RepeatRule rule_;
  size_t lead_;
  size_t depth_;
  size_t first_;                 // The position of nodes_[0].
  std::vector<Position> roots_;  // A tree for each hash of a lead. Empty if there is no index.
  std::vector<Node> nodes_;
  std::vector<Tally> seen_;  // One if the rule's least is 0, which every token seen reaches.
};

}  // namespace kbt::internal

#endif  // KBT_SAMPLER_INTERNAL_EDIT_REPEAT_INDEX_H_
