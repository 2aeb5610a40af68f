// Finds earlier copies of a run of tokens, for loops and for the watermark's contexts.

#ifndef KBT_SAMPLER_INTERNAL_EDIT_RUNS_H_
#define KBT_SAMPLER_INTERNAL_EDIT_RUNS_H_

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "sampler/internal/edit/history.h"

namespace kbt::internal {

// Where the first copy of `part` ends in `text`, or 0.
size_t EndOfCopy(std::span<const Token> part, std::span<const Token> text);

// Links each run of tokens in a text to its latest earlier copy. A run is named by the size of the
// text that ends in it, and 0 names none.
class Runs {
 public:
  explicit Runs(size_t length) : length_(length) {}

  void MakeRoomForOne(std::span<const Token> text);
  void Add(std::span<const Token> text);     // The run that ends it.
  void Remove(std::span<const Token> text);  // The same, which was the last to be added.
  void Clear();

  size_t size() const { return copies_.size(); }  // That of the text.
  uint32_t CopyOf(size_t run) const { return run == 0 ? 0 : copies_[run - 1]; }

 private:
  uint32_t& SlotOf(std::span<const Token> text);

  size_t length_;
  std::vector<uint32_t> copies_;
  // The latest run of each kind, by linear probing. Runs leave in the reverse order of their
  // coming, so emptying a slot breaks no chain.
  std::vector<uint32_t> slots_;
};

}  // namespace kbt::internal

#endif  // KBT_SAMPLER_INTERNAL_EDIT_RUNS_H_
