// Texts written under several settings, compared by what they really drew from.
// docs/boltzmann.md defines the columns and the verdict.

#ifndef KBT_SAMPLER_STUDY_STUDY_H_
#define KBT_SAMPLER_STUDY_STUDY_H_

#include <array>
#include <cstddef>
#include <functional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "sampler/sampler.h"
#include "sampler/study/page.h"

namespace kbt::study {

class Study {
 public:
  // A page takes ten times as long a step.
  Study(std::vector<std::string> settings, std::vector<std::string> prompts, bool wants_page);

  absl::Status CheckSteps(size_t steps) const;  // Ask before the work of so many.

  // `sampler` is as it was before it drew `token` from `row`. `piece` is the token's bytes.
  absl::Status AddStep(size_t setting, size_t prompt, const Sampler& sampler, Logits row, Mask mask,
                       Token token, std::string_view piece);

  Json Report() const;  // "settings", each with its columns and texts, and "verdict".
  std::string Page(std::string_view subject, std::string_view advice,
                   const std::function<std::string(Token)>& text_of) const;

 private:
  struct Text {
    std::string bytes;
    size_t shown = 0;  // A character that a token leaves unfinished goes with the next one.
    std::array<Token, 4> ending = {-1, -1, -1, -1};
    std::set<std::array<Token, 4>> endings;
    std::vector<Json> steps;
  };

  struct Setting {
    std::string name;
    std::vector<Text> texts;
    // Sums over its steps.
    size_t steps = 0;
    double entropy_before_cut = 0;
    double entropy_after_cut = 0;
    size_t molten = 0;
    size_t from_tail = 0;
    size_t repeated = 0;
  };

  std::vector<Setting> settings_;
  std::vector<std::string> prompts_;
  bool wants_page_;
};

// Gives each setting of a report its verdict, and returns a sentence that numbers them from 1.
std::string Judge(Json& settings);

}  // namespace kbt::study

#endif  // KBT_SAMPLER_STUDY_STUDY_H_
