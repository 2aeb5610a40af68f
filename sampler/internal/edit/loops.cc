#include "sampler/internal/edit/loops.h"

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

// Where the first copy of `part` ends in `text`, or 0. This is Rabin and Karp's search, since both
// may be periodic, which makes a plain search quadratic.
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

}  // namespace

uint32_t& Runs::SlotOf(std::span<const Token> text) {
  const std::span<const Token> run = text.last(length_);
  for (uint64_t place = Word(0, HashOf(run, Salt() | 1));; ++place) {
    uint32_t& slot = slots_[place & (slots_.size() - 1)];
    if (slot == 0 || EndsIn(text.first(slot), run)) return slot;
  }
}

void Runs::MakeRoomForOne(std::span<const Token> text) {
  if (2 * copies_.size() < slots_.size() && copies_.size() < copies_.capacity()) return;
  const size_t room = std::bit_ceil(copies_.size() + 256);
  copies_.reserve(room);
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

Loops::Loops(const Options& o)
    : breaks_(o.break_loops), runs_(loop::kRun), short_runs_(loop::kShortRun) {
  if (breaks_) ends_ = loop::EndsOfTurn(o);
}

void Loops::MakeRoomForOne(const History& history) {
  runs_.MakeRoomForOne(history.output());
  short_runs_.MakeRoomForOne(history.output());
  if (places_.size() == places_.capacity()) places_.reserve(2 * places_.size() + 64);
}

void Loops::MoveTo(const History& history, size_t size, const Budget* blocks) {
  const size_t length = size - history.prompt().size();
  for (; places_.size() > length + 1; places_.pop_back()) {
    for (Runs* runs : {&runs_, &short_runs_})
      runs->Remove(history.output().first(places_.size() - 1));
  }
  while (places_.size() <= length) {
    MakeRoomForOne(history);
    const std::span<const Token> text = history.output().first(places_.size());
    Place place = now();
    Count(text, place);
    Detect(history.prompt(), text, place);
    if (breaks_) Decide(text, blocks && blocks->IsOpenAfter(text.size()), place);
    places_.push_back(place);
  }
}

void Loops::EndPrompt() {
  runs_.Clear();
  short_runs_.Clear();
  places_.resize(1);
}

bool Loops::Meets(loop::Test test, uint32_t Place::* count, const Place& next) const {
  const size_t size = places_.size();
  return size >= test.window && next.*count - places_[size - test.window].*count >= test.least;
}

void Loops::Count(std::span<const Token> text, Place& place) {
  runs_.Add(text);
  short_runs_.Add(text);
  const size_t copy = runs_.CopyOf(text.size());
  place.old += copy > 0;
  place.stale += runs_.CopyOf(copy) > 0 &&
                 loop::IsMostlyOld(place.old - places_[copy].old, text.size() - copy);
  const size_t second = short_runs_.CopyOf(text.size());
  const size_t first = short_runs_.CopyOf(second);
  place.periodic += first > 0 && second - first == text.size() - second;
  place.relapsed += first > 0;
}

void Loops::Detect(std::span<const Token> prompt, std::span<const Token> text, Place& place) const {
  const bool is_verbatim =
      Meets(loop::kOld, &Place::old, place) && Meets(loop::kStale, &Place::stale, place);
  const bool goes_on = place.repetitive > 0;
  if (!is_verbatim && !Meets(loop::kPeriodic, &Place::periodic, place)) {
    place.repetitive = place.copied = 0;
  } else {
    const size_t window = (is_verbatim ? loop::kOld : loop::kPeriodic).window;
    place.repetitive = goes_on ? place.repetitive + 1 : window;
    // A text that the prompt lacks cannot grow into one that it has.
    if (place.copied > 0 && place.copied < prompt.size() && prompt[place.copied] == text.back()) {
      ++place.copied;
    } else if (place.copied > 0 || !goes_on) {
      place.copied = EndOfCopy(text.last(place.repetitive), prompt);
    }
  }
  place.is_looping = place.repetitive > 0 && place.copied == 0;
}

void Loops::Decide(std::span<const Token> text, bool is_thinking, Place& place) const {
  const size_t steps = text.size() - place.since;
  const auto change_to = [&](Action action) {
    place.action = action;
    place.since = static_cast<uint32_t>(text.size());
  };
  const bool is_an_end = std::ranges::binary_search(ends_, text.back());
  place.ended_turn = is_an_end && place.action == Action::kEndTurn;
  if (place.action == Action::kNone) {
    // The last loop must first have left the tests' windows.
    if (!place.is_looping || (place.since > 0 && steps < loop::kLongestWindow)) return;
    change_to(is_thinking ? Action::kCloseBlock : Action::kSteer);
    ++place.broken;
  } else if (is_an_end ||
             (place.action == Action::kCloseBlock && !is_thinking && place.broken == 1)) {
    // The answer is left alone only once, or a loop that spans blocks would never be steered.
    change_to(Action::kNone);
  } else if (steps >= loop::kRelapse.window) {
    place.action =
        Meets(loop::kRelapse, &Place::relapsed, place) ? Action::kEndTurn : Action::kSteer;
  } else if (!is_thinking) {
    place.action = Action::kSteer;
  }
}

}  // namespace kbt::internal
