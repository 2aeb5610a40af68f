#include "sampler/internal/edit/history.h"

#include <algorithm>
#include <utility>

#include "sampler/internal/base/assert.h"
#include "sampler/internal/rules/noise.h"
#include "sampler/internal/rules/rank.h"

namespace kbt::internal {
namespace {

constexpr uint32_t kFree = UINT32_MAX;

}  // namespace

uint64_t Salt() { return reinterpret_cast<uintptr_t>(&kFree); }

History::History(std::span<const Token> prompt) {
  tokens_.reserve(prompt.size());
  for (const Token token : prompt) Push(token);
  EndPrompt();
}

void History::Push(Token token) {
  tokens_.push_back(token);
  digest_ = Word(digest_, IndexOf(token));
}

void History::Truncate(size_t size) {
  KBT_ASSERT(size >= prompt_size_ && size <= tokens_.size());
  digest_ = DigestOfFirst(size);
  tokens_.resize(size);
}

uint64_t History::DigestOfFirst(size_t size) const {
  uint64_t digest = digest_;
  for (size_t i = tokens_.size(); i > size; --i)
    digest = KeyOfWord(digest, IndexOf(tokens_[i - 1]));
  return digest;
}

void History::EndPrompt() {
  prompt_size_ = tokens_.size();
  prompt_digest_ = digest_;
}

size_t History::Start(Scope scope, size_t size) const {
  const size_t available = size - (scope.with_prompt ? 0 : prompt_size_);
  if (scope.window == kWholeHistory) return size - available;
  return size - std::min(available, AsCount(scope.window));
}

Tally::Tally(Scope scope, const History& history)
    : scope_(scope), begin_(history.Start(scope, history.tokens().size())), end_(begin_) {
  MoveTo(history, history.tokens().size());
}

void Tally::MoveTo(const History& history, size_t size) {
  const std::span<const Token> tokens = history.tokens();
  const size_t begin = history.Start(scope_, size);
  // Growing before shrinking keeps every count positive.
  while (end_ < size) Add(tokens[end_++]);
  while (begin_ > begin) Add(tokens[--begin_]);
  while (end_ > size) Remove(tokens[--end_]);
  while (begin_ < begin) Remove(tokens[begin_++]);
}

void Tally::EndPrompt(const History& history) {
  if (!scope_.with_prompt) *this = Tally(scope_, history);
}

void Tally::MakeRoomForOne() {
  if (counts_.size() == counts_.capacity()) counts_.reserve(2 * counts_.size() + 16);
  if (2 * counts_.size() < slots_.size()) return;
  slots_ = std::vector<uint32_t>(std::max<size_t>(32, 2 * slots_.size()), kFree);
  for (uint32_t place = 0; place < counts_.size(); ++place)
    slots_[SlotOf(counts_[place].id)] = place;
}

size_t Tally::HomeOf(Token id) const { return Word(Salt(), id) & (slots_.size() - 1); }

size_t Tally::SlotOf(Token id) const {
  size_t slot = HomeOf(id);
  while (slots_[slot] != kFree && counts_[slots_[slot]].id != id)
    slot = (slot + 1) & (slots_.size() - 1);
  return slot;
}

void Tally::Add(Token id) {
  MakeRoomForOne();
  uint32_t& place = slots_[SlotOf(id)];
  if (place == kFree) {
    place = counts_.size();
    counts_.push_back({id, 0});
  }
  ++counts_[place].times;
}

void Tally::Remove(Token id) {
  size_t hole = SlotOf(id);
  const uint32_t place = slots_[hole];
  if (--counts_[place].times > 0) return;
  slots_[SlotOf(counts_.back().id)] = place;
  counts_[place] = counts_.back();
  // A later entry moves into the hole if its probe passes there.
  const size_t mask = slots_.size() - 1;
  for (size_t slot = (hole + 1) & mask; slots_[slot] != kFree; slot = (slot + 1) & mask) {
    if (((slot - HomeOf(counts_[slots_[slot]].id)) & mask) >= ((slot - hole) & mask))
      slots_[std::exchange(hole, slot)] = slots_[slot];
  }
  slots_[hole] = kFree;
  counts_.pop_back();
}

}  // namespace kbt::internal
