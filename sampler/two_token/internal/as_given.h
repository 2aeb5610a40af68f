// How a user's scores and labels are told apart. The command and Python read them alike.

#ifndef KBT_SAMPLER_TWO_TOKEN_INTERNAL_AS_GIVEN_H_
#define KBT_SAMPLER_TWO_TOKEN_INTERNAL_AS_GIVEN_H_

#include <algorithm>
#include <cmath>
#include <string>
#include <string_view>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "sampler/logits.h"

namespace kbt::internal {

// From 0 to 1, with a sum of 1. Taken for logits, they give a plausible answer.
inline bool LooksLikeProbabilities(Logits row) {
  double sum = 0;
  bool has_fraction = false;
  for (size_t i = 0; i < row.size(); ++i) {
    if (!(row[i] >= 0 && row[i] <= 1)) return false;
    sum += row[i];
    has_fraction |= row[i] > 0 && row[i] < 1;
  }
  return has_fraction && std::abs(sum - 1) < 0.011;  // They may be rounded to two places.
}

inline bool Negates(std::string_view negative, std::string_view word) {
  constexpr std::string_view kNegations[] = {"in",  "im",   "ir",   "un",  "no ",
                                             "non", "non-", "not ", "not_"};
  return std::ranges::any_of(kNegations, [&](std::string_view prefix) {
    return absl::EqualsIgnoreCase(negative, absl::StrCat(prefix, word));
  });
}

// Whether `word` names class 1 beside `other`: it is the word that the other negates ("correct"),
// the word for yes, or else the later in the alphabet.
inline bool IsPositiveWord(std::string_view word, std::string_view other) {
  const auto order_of = [](std::string_view label) {
    constexpr std::string_view kYes[] = {"true", "yes", "y", "t", "on", "pos", "positive", "+"};
    const std::string lower = absl::AsciiStrToLower(label);
    return std::pair(std::ranges::count(kYes, lower), lower);
  };
  return Negates(other, word) || (!Negates(word, other) && order_of(word) > order_of(other));
}

}  // namespace kbt::internal

#endif  // KBT_SAMPLER_TWO_TOKEN_INTERNAL_AS_GIVEN_H_
