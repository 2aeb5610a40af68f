// The reference's first half: bans and edits, recounted from the whole history at every step.

#include <algorithm>
#include <cmath>
#include <map>
#include <span>
#include <string>

#include "sampler/internal/rules/change.h"
#include "sampler/internal/rules/utf8.h"
#include "tests/reference/reference.h"

namespace kbt::internal {
namespace {

bool EndsWith(std::span<const Token> text, std::span<const Token> ending) {
  return text.size() >= ending.size() && std::ranges::equal(text.last(ending.size()), ending);
}

bool WouldComplete(std::span<const Token> text, std::span<const Token> sequence) {
  return EndsWith(text, sequence.first(sequence.size() - 1));
}

// The logit of an id. One with no logit gets a dead stand-in, so its edits come to nothing.
class Logit {
 public:
  Logit(std::vector<float>& row, Token id)
      : value_(id >= 0 && id < std::ssize(row) ? row[id] : stand_in_) {}

  void Ban() { value_ = kDead; }
  void Bias(double bias) {
    if (bias == -INFINITY) Ban();
    if (std::isfinite(value_)) value_ = std::max(value_ + static_cast<float>(bias), kLowestLogit);
  }
  void Subtract(float penalty) { Saturate(value_ - penalty); }
  void Scale(float penalty) { Saturate(value_ > 0 ? value_ / penalty : value_ * penalty); }

 private:
  void Saturate(float value) {
    if (std::isfinite(value_)) value_ = std::clamp(value, kLowestLogit, kHighestLogit);
  }

  float stand_in_ = kDead;
  float& value_;
};

std::vector<std::vector<Token>> AllBreakers(const Options& options) {
  std::vector<std::vector<Token>> all = options.dry_sequence_breakers;
  for (const auto& [firsts, tails] : options.dry_breaker_sets) {
    for (const Token first : firsts) {
      for (const std::vector<Token>& tail : tails) {
        std::vector<Token>& ids = all.emplace_back(tail);
        ids.insert(ids.begin(), first);
      }
    }
  }
  return all;
}

// Any other token has whole characters, for which one letter stands.
std::string BytesOf(Token id, const Options& options) {
  std::string bytes = "a";
  for (const std::vector<Token>& entry : options.reasoning_fragments) {
    if (entry[0] == id) bytes.assign(entry.begin() + 1, entry.end());
  }
  return bytes;
}

std::map<Token, int> Counts(const std::vector<Token>& text) {
  std::map<Token, int> counts;
  for (const Token id : text) ++counts[id];
  return counts;
}

// The tokens after the breaker that starts latest; of those that start together, the longest.
size_t TokensSinceBreaker(std::span<const Token> text,
                          std::span<const std::vector<Token>> breakers) {
  for (size_t start = text.size(); start-- > 0;) {
    size_t longest = 0;
    for (const std::vector<Token>& breaker : breakers) {
      const size_t end = start + breaker.size();
      if (end <= text.size() && EndsWith(text.first(end), breaker)) {
        longest = std::max(longest, breaker.size());
      }
    }
    if (longest > 0) return text.size() - start - longest;
  }
  return text.size();
}

}  // namespace

std::vector<Token> Reference::Recent(int64_t window, bool with_prompt) const {
  auto count = static_cast<int64_t>(history_.size() - (with_prompt ? 0 : prompt_size_));
  if (window != kWholeHistory) count = std::min(count, window);
  return {history_.end() - count, history_.end()};
}

Reference::Block Reference::FollowBlocks() const {
  const Options& o = options_;
  std::vector<bool> is_open = {false};
  std::vector<Token> text = o.reasoning_opening.value_or(
      std::vector(history_.begin(), history_.begin() + static_cast<long>(prompt_size_)));
  const size_t searched_prompt = o.reasoning_opening ? 0 : prompt_size_;
  text.insert(text.end(), history_.begin() + static_cast<long>(prompt_size_), history_.end());

  int64_t thought = -1;  // The tokens of the open block, if there is one.
  bool is_closing = false;
  std::string bytes;
  for (size_t size = 1; size <= text.size(); ++size) {
    const auto ends_with = [&](const auto& tag) {
      return EndsWith(std::span(text).first(size), tag);
    };
    const Token token = text[size - 1];
    const std::string piece = BytesOf(token, o);
    bytes += piece;
    if (ends_with(o.reasoning_end) || std::ranges::any_of(o.reasoning_other_ends, ends_with) ||
        std::ranges::count(o.eos_token_ids, token) > 0) {
      thought = -1;
    } else if (ends_with(o.reasoning_start) && (thought < 0 || size <= searched_prompt)) {
      thought = 0;
    } else if (thought >= 0) {
      ++thought;
    }
    const bool waits = EndsInsideCharacter(bytes) &&
                       (thought == o.reasoning_budget || StartsInsideCharacter(piece));
    is_closing = thought >= o.reasoning_budget && (!waits || (is_closing && thought > 0));
    is_open.push_back(thought >= 0);
  }
  is_open.erase(is_open.begin(),
                is_open.end() - static_cast<long>(history_.size() - prompt_size_ + 1));
  std::vector<Token> closing = o.reasoning_message;
  closing.insert(closing.end(), o.reasoning_end.begin(), o.reasoning_end.end());
  while (!WouldComplete(text, closing)) closing.pop_back();
  return {is_open, is_closing, closing.back()};
}

std::optional<Token> Reference::Forced() const {
  if (options_.reasoning_budget < 0) return std::nullopt;
  const Block block = FollowBlocks();
  return block.is_spent ? std::optional(block.next_of_closing) : std::nullopt;
}

void Reference::Ban(std::vector<float>& row) const {
  const Options& o = options_;
  if (o.allowed_token_ids) {
    std::vector<float> allowed(row.size(), kDead);
    for (const Token id : *o.allowed_token_ids) {
      if (id < std::ssize(row)) allowed[id] = row[id];
    }
    row = allowed;
  }
  for (const std::vector<Token>& ids : o.banned_sequences) {
    if (WouldComplete(Recent(kWholeHistory, o.banned_sequences_see_prompt), ids)) {
      Logit(row, ids.back()).Ban();
    }
  }
  if (history_.size() == prompt_size_) {
    for (const Token id : o.banned_first_token_ids) Logit(row, id).Ban();
  }
}

void Reference::BanSoftly(std::vector<float>& row, SoftRules rules) const {
  const Options& o = options_;
  const auto written = static_cast<int64_t>(history_.size() - prompt_size_);
  if (rules == SoftRules::kNone) return;
  if (written < o.min_new_tokens || std::ssize(history_) < o.min_length) {
    for (const Token id : o.eos_token_ids) Logit(row, id).Ban();
  }
  const auto n = static_cast<size_t>(rules == SoftRules::kAll ? o.no_repeat_ngram_size : 0);
  for (size_t start = 0; n > 0 && start + n <= history_.size(); ++start) {
    const auto ngram = std::span(history_).subspan(start, n);
    if (WouldComplete(history_, ngram)) Logit(row, ngram.back()).Ban();
  }
}

void Reference::KillFiniteMasks(std::vector<float>& row, Logits logits) const {
  const double temperature = options_.temperature + options_.dynatemp_range;
  float best = kDead;
  std::vector<float> whole;
  for (size_t id = 0; id < row.size(); ++id) {
    if (std::isfinite(row[id])) best = std::max(best, row[id]);
    if (std::isfinite(logits[id])) whole.push_back(logits[id]);
  }
  if (best == kDead) return;
  const auto [bottom, top] = std::ranges::minmax(whole);
  const bool all_are_masks = best <= -9984 * std::max(1.0, temperature) &&
                             (double{top} - best >= 5000 || (top == bottom && whole.size() > 1));
  const float floor = all_are_masks ? best : FloorOfFiniteMasks(best, temperature);
  for (float& logit : row) logit = logit <= floor ? kDead : logit;
}

void Reference::Penalise(std::vector<float>& row) const {
  const Options& o = options_;
  const auto repetition = static_cast<float>(o.repetition_penalty);
  const auto scale = [&] {
    for (const auto& [id, count] : Counts(Recent(o.repetition_window, o.repetition_sees_prompt)))
      Logit(row, id).Scale(repetition);
  };
  if (!o.penalties_before_biases) scale();
  for (const auto& [id, count] : Counts(Recent(o.frequency_window, o.frequency_sees_prompt))) {
    Logit(row, id).Subtract(static_cast<float>(o.frequency_penalty) * static_cast<float>(count));
  }
  for (const auto& [id, count] : Counts(Recent(o.presence_window, o.presence_sees_prompt))) {
    Logit(row, id).Subtract(static_cast<float>(o.presence_penalty));
  }
  if (o.penalties_before_biases) scale();
}

void Reference::PenaliseRepeats(std::vector<float>& row) const {
  const std::vector<Token> text = Recent(options_.dry_window, options_.dry_sees_prompt);
  const std::vector<std::vector<Token>> breakers = AllBreakers(options_);
  const size_t limit = TokensSinceBreaker(text, breakers);
  std::map<Token, size_t> longest;
  for (size_t next = 1; next < text.size(); ++next) {
    size_t length = 0;
    while (length < std::min(next, limit) &&
           text[next - 1 - length] == text[text.size() - 1 - length]) {
      ++length;
    }
    longest[text[next]] = std::max(longest[text[next]], length);
  }
  for (const auto& [id, length] : longest) {
    const bool is_breaker = std::ranges::count(breakers, std::vector{id}) > 0;
    if (length >= static_cast<size_t>(options_.dry_allowed_length) && !is_breaker) {
      Logit(row, id).Subtract(DryPenalty(options_, length));
    }
  }
}

std::vector<float> Reference::Edit(Logits logits, Mask mask) const {
  std::vector<float> row(options_.vocab_size > 0 ? options_.vocab_size : logits.size());
  for (size_t id = 0; id < row.size(); ++id)
    row[id] = logits[id] <= MaskFloor(options_) ? kDead : logits[id];
  for (size_t id = 0; mask && id < row.size(); ++id) {
    if (id / 32 >= mask->size() || ((*mask)[id / 32] >> id % 32 & 1) == 0) row[id] = kDead;
  }
  if (const std::optional<Token> forced = Forced()) {
    for (Token id = 0; id < std::ssize(row); ++id) {
      if (id != *forced) row[id] = kDead;
    }
    KillFiniteMasks(row, logits);
    return row;
  }
  Ban(row);
  const bool is_penalised = options_.penalties_before_biases;
  if (is_penalised) Penalise(row);
  for (const auto& [id, bias] : options_.logit_bias) Logit(row, id).Bias(bias);
  for (const auto& [ids, bias] : options_.sequence_bias) {
    if (WouldComplete(history_, ids)) Logit(row, ids.back()).Bias(bias);
  }
  const std::vector<float> biased = row;
  for (const SoftRules rules : kYieldingOrder) {
    BanSoftly(row = biased, rules);
    KillFiniteMasks(row, logits);
    if (std::ranges::count(row, kDead) < std::ssize(row)) break;
  }
  if (!is_penalised && !options_.dry_before_penalties) Penalise(row);
  if (options_.dry_multiplier > 0) PenaliseRepeats(row);
  if (!is_penalised && options_.dry_before_penalties) Penalise(row);
  if (options_.break_loops) BreakLoop(row);
  return row;
}

}  // namespace kbt::internal
