// How a user's scores and labels are told apart. The command and Python read them alike.

#ifndef KBT_SAMPLER_TWO_TOKEN_INTERNAL_AS_GIVEN_H_
#define KBT_SAMPLER_TWO_TOKEN_INTERNAL_AS_GIVEN_H_

#include <algorithm>
#include <cmath>
#include <span>
#include <string>
#include <string_view>
#include <utility>

#include "absl/status/status.h"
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

// Fewer numbers than this could look like probabilities by chance, so only a fit refuses them.
inline constexpr size_t kEnoughToTell = 8;

inline absl::Status CheckRowsAreLogits(size_t like_probabilities, size_t rows) {
  if (2 * like_probabilities <= rows) return absl::OkStatus();
  return absl::InvalidArgumentError(
      "these rows sum to 1, so they look like probabilities and not logits; give their logs");
}

inline absl::Status CheckNotProbabilities(std::span<const Logits> rows) {
  if (rows.empty() || rows.size() * rows[0].size() < kEnoughToTell) return absl::OkStatus();
  return CheckRowsAreLogits(std::ranges::count_if(rows, LooksLikeProbabilities), rows.size());
}

inline absl::Status CheckNotProbabilities(std::span<const double> log_odds,
                                          size_t least = kEnoughToTell) {
  if (log_odds.size() < least ||
      !std::ranges::all_of(log_odds, [](double x) { return x >= 0 && x <= 1; }) ||
      std::ranges::none_of(log_odds, [](double x) { return x > 0 && x < 1; })) {
    return absl::OkStatus();
  }
  return absl::InvalidArgumentError(
      "every score is from 0 to 1, so these look like probabilities and not log-odds; give "
      "ln(p / (1 - p)), or for scores of another kind fit a logistic model");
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
