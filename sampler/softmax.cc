#include "sampler/softmax.h"

#include "sampler/internal/base/status.h"
#include "sampler/internal/draw/plain_row.h"
#include "sampler/internal/rules/option_table.h"
#include "sampler/internal/rules/row_checks.h"

namespace kbt {

using internal::PlainRow;

absl::StatusOr<std::vector<double>> Softmax(Logits logits, double temperature) {
  KBT_RETURN_IF_ERROR(internal::CheckTemperature(temperature));
  KBT_ASSIGN_OR_RETURN(const PlainRow row, PlainRow::Open(logits));
  const auto& ids = logits.ids();
  if (temperature > 0 && !ids) return row.Softmax(temperature);
  const std::vector<double> by_id =
      temperature > 0 ? row.Softmax(temperature) : std::vector<double>();
  const Token top = row.top().id;
  std::vector<double> probabilities(logits.size());
  for (size_t i = 0; i < logits.size(); ++i) {
    const Token id = ids ? (*ids)[i] : static_cast<Token>(i);
    probabilities[i] = temperature > 0 ? by_id[id] : id == top;
  }
  return probabilities;
}

absl::StatusOr<double> LogSumExp(Logits logits, double temperature) {
  KBT_RETURN_IF_ERROR(internal::CheckTemperature(temperature));
  if (temperature == 0) return internal::Refuse("LogSumExp has no finite value at temperature 0");
  KBT_ASSIGN_OR_RETURN(const PlainRow row, PlainRow::Open(logits));
  return row.top().logit / temperature + row.LogZAt(temperature);
}

absl::StatusOr<std::vector<double>> ScoreTokens(std::span<const Logits> rows,
                                                std::span<const Token> tokens, double temperature) {
  KBT_RETURN_IF_ERROR(internal::CheckTemperature(temperature));
  if (temperature == 0) return internal::Refuse("tokens cannot be scored at temperature 0");
  KBT_RETURN_IF_ERROR(internal::CheckSteps(rows.size(), tokens.size(), 0));
  std::vector<double> logprobs(rows.size());
  for (size_t i = 0; i < rows.size(); ++i) {
    KBT_ASSIGN_OR_RETURN(
        logprobs[i],
        internal::Within(PlainRow::LogprobOf(rows[i], tokens[i], temperature), "row ", i));
  }
  return logprobs;
}

}  // namespace kbt
