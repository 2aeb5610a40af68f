// What a study's columns come to, in words.

#include <algorithm>
#include <cmath>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "sampler/study/study.h"

namespace kbt::study {
namespace {

// A setting gets the last verdict for which it reaches any of the three figures.
// docs/performance.md checks them against texts.
struct Grade {
  std::string_view name;
  double repetition;
  double from_tail;
  double choices;
  std::string_view of_one;
  std::string_view of_several;
  std::string_view why;
};
constexpr double kNever = INFINITY;
constexpr Grade kVerdicts[] = {
    {"safe", 0, 0, 0, "is safe", "are safe", "few choices, little tail, little repetition"},
    {"loops", 0.2, kNever, kNever, "loops", "loop", "20 % or more repetition"},
    {"risky", kNever, 0.04, 25, "is risky", "are risky",
     "25 choices or more, or 4 % from the tail"},
    {"noise", kNever, 0.2, 100, "is noise", "are noise",
     "100 choices or more, or 20 % from the tail"},
};

}  // namespace

std::string Judge(Json& settings) {
  for (Json& setting : settings) {
    for (const Grade& verdict : kVerdicts) {
      if (setting["repetition"] >= verdict.repetition ||
          setting["from_tail"] >= verdict.from_tail || setting["choices"] >= verdict.choices) {
        setting["verdict"] = verdict.name;
      }
    }
  }
  std::vector<std::string> clauses;
  for (const Grade& verdict : kVerdicts) {
    std::vector<size_t> numbers;
    for (size_t i = 0; i < settings.size(); ++i) {
      if (settings[i]["verdict"] == verdict.name) numbers.push_back(i + 1);
    }
    if (numbers.empty()) {
      if (&verdict == kVerdicts) clauses.emplace_back("No setting is safe");
      continue;
    }
    const bool is_one = numbers.size() == 1;
    const std::string_view noun = !clauses.empty() ? "" : is_one ? "Setting " : "Settings ";
    clauses.push_back(absl::StrCat(
        noun, absl::StrJoin(numbers.begin(), numbers.end() - 1, ", "), is_one ? "" : " and ",
        numbers.back(), " ", is_one ? verdict.of_one : verdict.of_several, " (", verdict.why, ")"));
  }
  const bool is_brief =
      std::ranges::all_of(settings, [](const Json& s) { return s["steps"] < 50; });
  return absl::StrJoin(clauses, "; ") +
         (is_brief ? "; all the texts are too short to be sure." : ".");
}

}  // namespace kbt::study
