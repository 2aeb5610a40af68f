// The reference's break_loops, worked out from the whole output at every step.

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>
#include <span>

#include "sampler/internal/rules/change.h"
#include "sampler/internal/rules/loop_rule.h"
#include "sampler/internal/rules/option_table.h"
#include "tests/reference/reference.h"

namespace kbt::internal {
namespace {

using Flags = std::vector<int>;  // One for each token.

size_t Between(const Flags& flags, size_t begin, size_t end) {
  return std::accumulate(flags.data() + begin, flags.data() + end, 0);
}

bool Meets(loop::Test test, const Flags& flags, size_t size) {
  return size >= test.window && Between(flags, size - test.window, size) >= test.least;
}

using Ends = std::vector<size_t>;

// Whether each token passes a test of the places where its run has ended, its own included.
template <class Test>
Flags Flagged(std::span<const Token> text, size_t length, const Test& test) {
  std::map<std::vector<Token>, Ends> ends_of_run;
  Flags flags(text.size());
  for (size_t end = length; end <= text.size(); ++end) {
    Ends& ends = ends_of_run[{text.data() + end - length, text.data() + end}];
    ends.insert(ends.begin(), end);  // The latest is first.
    flags[end - 1] = test(ends);
  }
  return flags;
}

// Whether the output is in a loop, at each of its sizes from 0.
std::vector<bool> InALoop(std::span<const Token> prompt, std::span<const Token> output) {
  const Flags old = Flagged(output, loop::kRun, [](const Ends& e) { return e.size() >= 2; });
  const Flags stale = Flagged(output, loop::kRun, [&](const Ends& e) {
    return e.size() >= 3 && loop::IsMostlyOld(Between(old, e[1], e[0]), e[0] - e[1]);
  });
  const Flags periodic = Flagged(output, loop::kShortRun, [](const Ends& e) {
    return e.size() >= 3 && e[0] - e[1] == e[1] - e[2];
  });
  std::vector<bool> loops;
  std::optional<size_t> start;  // Of the text that has met a test ever since.
  for (size_t size = 0; size <= output.size(); ++size) {
    if (Meets(loop::kOld, old, size) && Meets(loop::kStale, stale, size)) {
      start = start.value_or(size - loop::kOld.window);
    } else if (Meets(loop::kPeriodic, periodic, size)) {
      start = start.value_or(size - loop::kPeriodic.window);
    } else {
      start.reset();
    }
    loops.push_back(start &&
                    std::ranges::search(prompt, output.subspan(*start, size - *start)).empty());
  }
  return loops;
}

}  // namespace

bool Reference::IsLooping() const {
  return InALoop(std::span(history_).first(prompt_size_), Recent(kWholeHistory, false)).back();
}

void Reference::BreakLoop(std::vector<float>& row) const {
  const std::vector<Token> output = Recent(kWholeHistory, false);
  const std::vector<bool> loops = InALoop(std::span(history_).first(prompt_size_), output);
  const std::vector<Token> ends = loop::EndsOfTurn(options_);
  const Block block = internal::FollowsBlocks(options_)
                          ? FollowBlocks()
                          : Block{std::vector<bool>(loops.size()), false, -1};

  std::optional<size_t> found;  // The size of the output when the loop that is being broken was.
  size_t earliest = 0;
  size_t count = 0;
  bool is_closing = false;
  for (size_t size = 1; size <= output.size(); ++size) {
    const bool has_closed = is_closing && !block.is_open[size];
    if (!found && loops[size] && size >= earliest) {
      found = size;
      is_closing = block.is_open[size];
      ++count;
    } else if (found &&
               (std::ranges::count(ends, output[size - 1]) > 0 || (has_closed && count == 1))) {
      found.reset();
      earliest = size + loop::kLongestWindow;
    }
    is_closing &= found && block.is_open[size] && size - *found < loop::kRelapse.window;
  }
  if (!found) return;

  const Flags relapsed =
      Flagged(output, loop::kShortRun, [](const Ends& e) { return e.size() >= 3; });
  std::vector<Token> lifted;
  if (output.size() - *found >= loop::kRelapse.window &&
      Meets(loop::kRelapse, relapsed, output.size())) {
    lifted = ends;
  } else if (is_closing) {
    lifted.push_back(block.next_of_closing);
  }
  for (const std::vector<Token>& fragment : options_.reasoning_fragments) {
    if (fragment[0] == output.back()) lifted.clear();
  }
  std::map<Token, float> penalties;
  const std::vector<Token> text = Recent(loop::kSteeringWindow, false);
  for (size_t next = 1; next < text.size(); ++next) {
    size_t length = 0;
    while (length < next && text[next - 1 - length] == text[text.size() - 1 - length]) ++length;
    if (length >= loop::kShortestSteered)
      penalties[text[next]] = std::max(penalties[text[next]], loop::Penalty(length));
  }
  for (const Token id : lifted) penalties[id] = -loop::kLift;
  for (const auto [id, penalty] : penalties) {
    if (id >= 0 && id < std::ssize(row) && std::isfinite(row[id]))
      row[id] = std::clamp(row[id] - penalty, kLowestLogit, kHighestLogit);
  }
}

}  // namespace kbt::internal
