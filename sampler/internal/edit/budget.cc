#include "sampler/internal/edit/budget.h"

#include <algorithm>
#include <span>

namespace kbt::internal {

Budget::Budget(const Options& options, const History& history)
    : budget_(static_cast<size_t>(options.reasoning_budget)),
      start_(options.reasoning_start),
      end_(options.reasoning_end),
      closing_(options.reasoning_message) {
  closing_.insert(closing_.end(), end_.begin(), end_.end());
  mask_.resize(std::ranges::max(closing_) / 32 + 1);
  MoveTo(history, history.tokens().size());
}

void Budget::MakeRoomForOne() {
  if (tags_.size() == tags_.capacity()) tags_.reserve(2 * tags_.size() + 4);
}

void Budget::MoveTo(const History& history, size_t size) {
  while (!tags_.empty() && tags_.back().size > size) tags_.pop_back();
  for (size_t end = size_ + 1; end <= size; ++end) {
    const std::span<const Token> text = history.tokens().first(end);
    if (const bool closes = EndsIn(text, end_); closes || EndsIn(text, start_))
      tags_.push_back({static_cast<uint32_t>(end), !closes});
  }
  size_ = size;

  if (forced_) mask_[*forced_ / 32] = 0;
  forced_.reset();
  if (tags_.empty() || !tags_.back().opens || size - tags_.back().size < budget_) return;
  size_t written = closing_.size() - 1;
  while (!EndsIn(history.tokens().first(size), std::span(closing_).first(written))) --written;
  forced_ = closing_[written];
  mask_[*forced_ / 32] = 1u << *forced_ % 32;
}

}  // namespace kbt::internal
