#include "tools/cli/io/cells.h"

#include <algorithm>
#include <memory>
#include <span>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "sampler/internal/base/status.h"

namespace kbt::io {
namespace {

using internal::Refuse;

constexpr size_t kNone = std::string_view::npos;

bool HasOutsideQuotes(std::string_view line, char delimiter) {
  bool quoted = false;
  for (const char c : absl::StripAsciiWhitespace(line)) {
    quoted ^= c == '"';
    if (!quoted && c == delimiter) return true;
  }
  return false;
}

// The last lines are data, whatever titles stand above them.
char FindDelimiter(std::span<const std::string_view> lines, Cells kind) {
  std::vector<std::string_view> sample;
  for (size_t i = lines.size(); i-- > 0 && sample.size() < 9;) {
    if (std::ranges::any_of(lines[i], absl::ascii_isdigit) || absl::StrContains(lines[i], "inf") ||
        (kind != Cells::kNumbers && !lines[i].empty())) {
      sample.push_back(lines[i]);
    }
  }
  for (const char delimiter : {'\t', ';', ','}) {
    const auto has = [&](std::string_view line) { return HasOutsideQuotes(line, delimiter); };
    const size_t count = std::ranges::count_if(sample, has);
    if (2 * count > sample.size() || (count > 0 && 2 * count == sample.size() && has(sample[0])))
      return delimiter;
  }
  return kind == Cells::kPhrases ? '\t' : ' ';
}

// Takes one cell from the front of the line. A quoted cell may hold line breaks, and the line then
// grows to take in its end, as far as `text_end`.
absl::StatusOr<std::string_view> TakeCell(std::string_view& line, char delimiter,
                                          const char* text_end) {
  line.remove_prefix(
      std::min(line.find_first_not_of(delimiter == '\t' ? " " : " \t"), line.size()));
  size_t closing = 0;
  if (line.starts_with('"')) {
    const std::string_view rest(std::to_address(line.begin()), text_end);
    // A doubled quote stands for a quote.
    for (closing = rest.find('"', 1);
         closing != kNone && rest.substr(closing).starts_with("\"\"");) {
      closing = rest.find('"', closing + 2);
    }
    if (closing == kNone) return Refuse("a quote is not closed");
    if (closing >= line.size()) {
      line = rest.substr(0, rest.find('\n', closing));
      // Otherwise this is the start of another cell, and the rows between would be lost.
      if (closing + 1 < line.size() && line[closing + 1] != delimiter)
        return Refuse("a quote is not closed");
    }
  }
  const size_t end = std::min(line.find(delimiter, closing), line.size());
  std::string_view cell = absl::StripAsciiWhitespace(line.substr(0, end));
  if (closing > 0 && closing + 1 == cell.size()) cell = cell.substr(1, closing - 1);
  line.remove_prefix(end);
  return absl::StripAsciiWhitespace(cell);
}

// Leaves `line` empty, at the end of what it took.
absl::StatusOr<std::vector<std::string_view>> SplitLine(std::string_view& line, char delimiter,
                                                        const char* text_end) {
  if (delimiter == ' ') line = absl::StripAsciiWhitespace(line);
  std::vector<std::string_view> cells;
  for (;; line.remove_prefix(1)) {
    KBT_ASSIGN_OR_RETURN(cells.emplace_back(), TakeCell(line, delimiter, text_end));
    if (line.empty()) return cells;
  }
}

// Around the brackets stand only punctuation and wrappers: tensor(...), dtype=float32.
absl::Status CheckWrapper(std::string_view text) {
  for (const std::string_view word :
       absl::StrSplit(text, absl::ByAnyChar(" \t\n,()]"), absl::SkipEmpty())) {
    if (!word.ends_with("array") && !word.ends_with("tensor") && !absl::StrContains(word, '=')) {
      return Refuse(Quote(word), " stands outside the brackets of a row");
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<std::vector<Line>> SplitDelimited(std::string_view text, Cells kind) {
  const std::vector<std::string_view> texts = absl::StrSplit(text, '\n');
  const char delimiter = FindDelimiter(texts, kind);
  std::vector<Line> lines;
  for (size_t i = 0; i < texts.size(); ++i) {
    std::string_view line = texts[i];
    KBT_ASSIGN_OR_RETURN(
        auto cells,
        internal::Within(SplitLine(line, delimiter, text.data() + text.size()), "line ", i + 1));
    // A lone pair of quotes is how pandas saves a missing value in a table of one column.
    if (!std::ranges::all_of(cells, &std::string_view::empty) || texts[i] == "\"\"")
      lines.push_back({i + 1, std::move(cells)});
    while (i + 1 < texts.size() && texts[i + 1].data() < line.data()) ++i;
  }
  return lines;
}

bool IsPythonList(std::string_view text) {
  const size_t bracket = text.find('[');
  return bracket != kNone && CheckWrapper(text.substr(0, bracket)).ok();
}

absl::StatusOr<std::vector<Line>> SplitPythonList(std::string_view text) {
  if (std::ranges::count(text, '[') != std::ranges::count(text, ']')) {
    return Refuse("the brackets do not balance; is the end cut off?");
  }
  if (absl::StrContains(absl::StrReplaceAll(text, {{" ", ""}, {"\n", ""}, {",", ""}}), "]][[")) {
    return Refuse("the list holds several matrices; give one");
  }
  std::vector<Line> lines;
  size_t number = 1;
  bool opened = false;
  for (const std::string_view part : absl::StrSplit(text, '[')) {
    const size_t closing = opened ? part.find(']') : kNone;
    if (closing != kNone) {
      const std::string_view row =
          absl::StripSuffix(absl::StripAsciiWhitespace(part.substr(0, closing)), ",");
      Line& line = lines.emplace_back(Line{number, {}});
      if (absl::StrContains(row, ',')) {
        line.cells = absl::StrSplit(row, ',');
      } else {
        line.cells = absl::StrSplit(row, absl::ByAnyChar(" \t\n"), absl::SkipEmpty());
      }
      for (std::string_view& cell : line.cells) {
        cell = absl::StripAsciiWhitespace(cell);
        if (cell.starts_with("np.") && cell.ends_with(')'))
          cell = absl::StripSuffix(cell.substr(cell.find('(') + 1), ")");
      }
    }
    KBT_RETURN_IF_ERROR(internal::Within(
        CheckWrapper(closing == kNone ? part : part.substr(closing)), "line ", number));
    number += std::ranges::count(part, '\n');
    opened = true;
  }
  return lines;
}

}  // namespace

std::string Quote(std::string_view cell) {
  return absl::StrCat("\"", cell.substr(0, 40), cell.size() > 40 ? "..." : "", "\"");
}

absl::StatusOr<std::string> CleanText(std::string text) {
  if (text.find('\0') != kNone) return Refuse("this is not UTF-8 text; save it as CSV in UTF-8");
  absl::StrReplaceAll(
      {{"\uFEFF", ""}, {"\r\n", "\n"}, {"\r", "\n"}, {"\u2212", "-"}, {"\u00A0", " "}}, &text);
  return text;
}

absl::StatusOr<std::vector<Line>> SplitCells(std::string_view text, Cells kind) {
  return IsPythonList(text) ? SplitPythonList(text) : SplitDelimited(text, kind);
}

}  // namespace kbt::io
