#include "sampler/two_token/yes_no.h"

#include <algorithm>
#include <vector>

#include "sampler/internal/base/status.h"
#include "sampler/internal/draw/plain_row.h"
#include "sampler/internal/rules/option_table.h"
#include "sampler/internal/rules/row_checks.h"

namespace kbt {
namespace {

using internal::Refuse;

// Kept apart, so that the two tops cancel before they are divided.
struct LogWeight {
  float top;
  double log_z;
};

absl::StatusOr<LogWeight> WeighSet(Logits logits, std::span<const Token> ids, std::string_view name,
                                   double temperature) {
  if (ids.empty()) return Refuse(name, " is empty");
  KBT_RETURN_IF_ERROR(internal::CheckEachId(ids, logits.size(), name));
  std::vector<float> values(ids.size());
  std::ranges::transform(ids, values.begin(), [&](Token id) { return logits[id]; });
  const auto set = internal::PlainRow::Open(Logits::ShortList(ids, values));
  if (set.status().code() == kNoCandidate) return LogWeight{internal::kDead, 0};
  KBT_RETURN_IF_ERROR(internal::Within(set.status(), name));
  return LogWeight{set->top().logit, set->LogZAt(temperature)};
}

}  // namespace

absl::StatusOr<YesNo> ScoreYesNo(Logits logits, std::span<const Token> yes,
                                 std::span<const Token> no, double temperature) {
  KBT_RETURN_IF_ERROR(internal::CheckTemperature(temperature));
  if (temperature == 0) return Refuse("log-odds have no finite value at temperature 0");
  KBT_RETURN_IF_ERROR(internal::CheckRow(logits));
  if (logits.ids()) return Refuse("yes and no are scored on a full row, not a short list");
  std::vector<Token> sorted(yes.begin(), yes.end());
  std::ranges::sort(sorted);
  for (const Token id : no) {
    if (std::ranges::binary_search(sorted, id))
      return Refuse("token ", id, " is in both yes and no");
  }
  KBT_ASSIGN_OR_RETURN(const LogWeight pro, WeighSet(logits, yes, "the yes set", temperature));
  KBT_ASSIGN_OR_RETURN(const LogWeight con, WeighSet(logits, no, "the no set", temperature));
  const double log_odds = internal::Level(pro.top, con.top, temperature) + (pro.log_z - con.log_z);
  if (std::isnan(log_odds))
    return absl::Status(kNoCandidate, "no_candidate: every yes and no token is -inf");
  return YesNo{log_odds, Sigmoid(log_odds)};
}

}  // namespace kbt
