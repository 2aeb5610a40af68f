#include "sampler/internal/edit/history.h"

#include <algorithm>

#include "sampler/internal/base/assert.h"
#include "sampler/internal/rules/noise.h"

namespace kbt::internal {

History::History(std::span<const Token> prompt) : prompt_size_(prompt.size()) {
  tokens_.reserve(prompt.size());
  for (const Token token : prompt) Push(token);
}

void History::Push(Token token) {
  tokens_.push_back(token);
  digest_ = Word(digest_, token);
  ceiling_ = std::max(ceiling_, token);
}

void History::Truncate(size_t size) {
  KBT_ASSERT(size >= prompt_size_ && size <= tokens_.size());
  for (; tokens_.size() > size; tokens_.pop_back()) digest_ = KeyOfWord(digest_, tokens_.back());
}

size_t History::Start(Scope scope, size_t size) const {
  const size_t available = size - (scope.with_prompt ? 0 : prompt_size_);
  if (scope.window == kWholeHistory) return size - available;
  return size - std::min(available, static_cast<size_t>(scope.window));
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

void Tally::Add(Token id) {
  const auto [place, is_new] = place_of_.try_emplace(id, counts_.size());
  if (is_new) counts_.push_back({id, 0});
  ++counts_[place->second].times;
}

void Tally::Remove(Token id) {
  const uint32_t place = place_of_[id];
  if (--counts_[place].times > 0) return;
  counts_[place] = counts_.back();
  place_of_[counts_[place].id] = place;
  counts_.pop_back();
  place_of_.erase(id);
}

}  // namespace kbt::internal
