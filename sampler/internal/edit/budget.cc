#include "sampler/internal/edit/budget.h"

#include <algorithm>
#include <map>
#include <set>
#include <span>
#include <string>
#include <string_view>

#include "sampler/internal/rules/rank.h"
#include "sampler/internal/rules/utf8.h"

namespace kbt::internal {

struct Budget::Rules {
  explicit Rules(const Options& o)
      : budget(o.reasoning_budget < 0 ? SIZE_MAX : AsCount(o.reasoning_budget)),
        start(o.reasoning_start),
        closing(o.reasoning_message),
        ends(o.reasoning_other_ends),
        turn_ends(o.eos_token_ids.begin(), o.eos_token_ids.end()) {
    closing.insert(closing.end(), o.reasoning_end.begin(), o.reasoning_end.end());
    ends.push_back(o.reasoning_end);
    for (const std::vector<Token>& entry : o.reasoning_fragments)
      fragments[entry[0]].assign(entry.begin() + 1, entry.end());
  }

  bool Closes(std::span<const Token> text) const {
    return turn_ends.contains(text.back()) ||
           std::ranges::any_of(ends, [&](const auto& end) { return EndsIn(text, end); });
  }

  // Nothing before a prompt's last tag counts, but a later tag may overlap it.
  std::span<const Token> LastPart(std::span<const Token> prompt) const {
    size_t end = prompt.size();
    while (end > 0 && !Closes(prompt.first(end)) && !EndsIn(prompt.first(end), start)) --end;
    return prompt.subspan(end - std::min(end, kLongestTag));
  }

  std::string_view BytesOf(Token id) const {  // None for a token of whole characters.
    const auto found = fragments.find(id);
    return found == fragments.end() ? std::string_view() : found->second;
  }

  size_t budget;
  std::vector<Token> start;
  std::vector<Token> closing;  // The message, and then the end.
  std::vector<std::vector<Token>> ends;
  std::set<Token> turn_ends;
  std::map<Token, std::string> fragments;
};

Budget::Budget(const Options& options, std::span<const Token> prompt)
    : rules_(std::make_shared<Rules>(options)), mask_(std::ranges::max(rules_->closing) / 32 + 1) {
  const auto& opening = options.reasoning_opening;
  for (const Token token : opening ? std::span(*opening) : rules_->LastPart(prompt))
    Append(token, !opening);
  output_start_ = text_.size();
  FindForced();
}

void Budget::MakeRoomForOne() {
  if (text_.size() == text_.capacity()) text_.reserve(2 * text_.size() + 16);
  if (events_.size() + 2 > events_.capacity()) events_.reserve(2 * events_.size() + 4);
}

// It waits only while each token goes on with a character, so invalid bytes cannot hold it up.
bool Budget::AwaitsCharacter(bool has_waited) const {
  if (has_waited && !StartsInsideCharacter(rules_->BytesOf(text_.back()))) return false;
  char ending[3];  // An unfinished character has no more.
  char* first = std::end(ending);
  for (auto token = text_.rbegin(); token != text_.rend() && first != ending; ++token) {
    const std::string_view bytes = rules_->BytesOf(*token);
    if (bytes.empty()) break;
    for (auto byte = bytes.rbegin(); byte != bytes.rend() && first != ending; ++byte)
      *--first = *byte;
  }
  return EndsInsideCharacter({first, std::end(ending)});
}

void Budget::Append(Token token, bool renews) {
  text_.push_back(token);
  const bool is_outside = events_.back().phase == Phase::kOutside;
  if (rules_->Closes(text_)) {
    if (!is_outside) events_.push_back({text_.size(), Phase::kOutside});
  } else if ((is_outside || renews) && EndsIn(text_, rules_->start)) {
    events_.push_back({text_.size(), Phase::kThinking});
  }
  const size_t spent = text_.size() - events_.back().size;
  if (events_.back().phase == Phase::kThinking && spent >= rules_->budget &&
      !AwaitsCharacter(spent > rules_->budget)) {
    events_.push_back({text_.size(), Phase::kClosing});
  }
}

void Budget::MoveTo(const History& history, size_t size) {
  const size_t end = output_start_ + size - history.prompt().size();
  if (end < text_.size()) text_.resize(end);
  while (events_.back().size > end) events_.pop_back();
  while (text_.size() < end) Append(history.output()[text_.size() - output_start_], false);
  FindForced();
}

bool Budget::IsOpenAfter(size_t output_size) const {
  const auto later =
      std::ranges::upper_bound(events_, output_start_ + output_size, {}, &Event::size);
  return later[-1].phase != Phase::kOutside;
}

Token Budget::NextOfClosing() const {
  const std::span<const Token> closing = rules_->closing;
  size_t written = closing.size() - 1;
  while (!EndsIn(text_, closing.first(written))) --written;
  return closing[written];
}

void Budget::FindForced() {
  if (forced_) mask_[*forced_ / 32] = 0;
  forced_.reset();
  if (events_.back().phase != Phase::kClosing) return;
  forced_ = NextOfClosing();
  mask_[*forced_ / 32] = 1u << *forced_ % 32;
}

}  // namespace kbt::internal
