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
  const Token top = row.top().id;
  const PlainRow::Weights weights =
      temperature == 0 ? PlainRow::Weights{nullptr, 1} : row.Exponentiate(temperature);
  const double scale = 1 / weights.sum;

  std::vector<double> probabilities(logits.size());
  const auto& ids = logits.ids();
  for (size_t i = 0; i < logits.size(); ++i) {
    const Token id = ids ? (*ids)[i] : static_cast<Token>(i);
    probabilities[i] = weights.by_id ? weights.by_id[id] * scale : id == top;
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
    KBT_ASSIGN_OR_RETURN(const PlainRow row, internal::Within(PlainRow::Open(rows[i]), "row ", i));
    KBT_RETURN_IF_ERROR(
        internal::Within(internal::CheckId(tokens[i], row.vocab_size(), "the list"), "row ", i));
    logprobs[i] =
        internal::Level(row.At(tokens[i]), row.top().logit, temperature) - row.LogZAt(temperature);
  }
  return logprobs;
}

}  // namespace kbt
