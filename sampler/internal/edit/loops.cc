#include "sampler/internal/edit/loops.h"

#include <algorithm>

namespace kbt::internal {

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
