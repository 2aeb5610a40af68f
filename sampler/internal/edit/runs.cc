#include "sampler/internal/edit/runs.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "sampler/internal/rules/noise.h"

namespace kbt::internal {
namespace {

// A polynomial in the salt, so that it can roll along a text.
uint64_t HashOf(std::span<const Token> tokens, uint64_t base) {
  uint64_t hash = 0;
  for (const Token token : tokens) hash = hash * base + IndexOf(token);
  return hash;
}

}  // namespace

// This is Rabin and Karp's search, since both may be periodic, which makes a plain one quadratic.
size_t EndOfCopy(std::span<const Token> part, std::span<const Token> text) {
  if (part.size() > text.size()) return 0;
  const uint64_t base = Salt() | 1;
  const uint64_t wanted = HashOf(part, base);
  uint64_t hash = HashOf(text.first(part.size()), base);
  uint64_t power = 1;
  for (size_t i = 0; i < part.size(); ++i) power *= base;
  for (size_t end = part.size();; ++end) {
    if (hash == wanted && EndsIn(text.first(end), part)) return end;
    if (end == text.size()) return 0;
    hash = hash * base + IndexOf(text[end]) - power * IndexOf(text[end - part.size()]);
  }
}

uint32_t& Runs::SlotOf(std::span<const Token> text) {
  const std::span<const Token> run = text.last(length_);
  for (uint64_t place = Word(0, HashOf(run, Salt() | 1));; ++place) {
    uint32_t& slot = slots_[place & (slots_.size() - 1)];
    if (slot == 0 || EndsIn(text.first(slot), run)) return slot;
  }
}

void Runs::MakeRoomForOne(std::span<const Token> text) {
  const size_t room = std::bit_ceil(copies_.size() + 256);
  if (copies_.size() == copies_.capacity()) copies_.reserve(room);
  if (2 * copies_.size() < slots_.size()) return;
  slots_ = std::vector<uint32_t>(2 * room);
  for (size_t size = length_; size <= copies_.size(); ++size)
    SlotOf(text.first(size)) = static_cast<uint32_t>(size);
}

void Runs::Add(std::span<const Token> text) {
  const auto run = static_cast<uint32_t>(text.size());
  copies_.push_back(run < length_ ? 0 : std::exchange(SlotOf(text), run));
}

void Runs::Remove(std::span<const Token> text) {
  if (text.size() >= length_) SlotOf(text) = copies_.back();
  copies_.pop_back();
}

void Runs::Clear() {
  copies_.clear();
  slots_.clear();
}

}  // namespace kbt::internal
