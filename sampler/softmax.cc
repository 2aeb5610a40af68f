#include "sampler/softmax.h"

#include "sampler/internal/option_table.h"
#include "sampler/internal/status.h"
#include "sampler/internal/workspace.h"

namespace kbt {

absl::StatusOr<std::vector<double>> Softmax(Logits logits, double temperature) {
  KBT_RETURN_IF_ERROR(internal::CheckTemperature(temperature));
  auto& space = internal::Workspace::OfThisThread();
  KBT_RETURN_IF_ERROR(space.OpenPlain(logits));
  const internal::RowView& row = space.second_row.view();
  const internal::Entry top = space.window.top();
  double* weights = space.weights.Fit(row.size);
  const double scale = temperature == 0 ? 0
                                        : 1 / internal::ActiveKernels().exponentiate(
                                                  row, top.logit, temperature, weights);

  std::vector<double> probabilities(logits.size());
  const auto& ids = logits.ids();
  for (size_t i = 0; i < logits.size(); ++i) {
    const Token id = ids ? (*ids)[i] : static_cast<Token>(i);
    probabilities[i] = temperature == 0 ? id == top.id : weights[id] * scale;
  }
  return probabilities;
}

absl::StatusOr<double> LogSumExp(Logits logits, double temperature) {
  KBT_RETURN_IF_ERROR(internal::CheckTemperature(temperature));
  if (temperature == 0) return internal::Refuse("LogSumExp has no finite value at temperature 0");
  auto& space = internal::Workspace::OfThisThread();
  KBT_RETURN_IF_ERROR(space.OpenPlain(logits));
  return space.window.top().logit / temperature + space.window.LogZAt(temperature);
}

absl::StatusOr<std::vector<double>> ScoreTokens(std::span<const Logits> rows,
                                                std::span<const Token> tokens, double temperature) {
  KBT_RETURN_IF_ERROR(internal::CheckTemperature(temperature));
  if (temperature == 0) return internal::Refuse("tokens cannot be scored at temperature 0");
  if (rows.size() != tokens.size())
    return internal::Refuse("there are ", rows.size(), " rows but ", tokens.size(), " tokens");
  auto& space = internal::Workspace::OfThisThread();
  std::vector<double> logprobs(rows.size());
  for (size_t i = 0; i < rows.size(); ++i) {
    KBT_RETURN_IF_ERROR(internal::Within(space.OpenPlain(rows[i]), "row ", i));
    KBT_RETURN_IF_ERROR(internal::Within(
        internal::CheckId(tokens[i], space.second_row.vocab_size(), "the list"), "row ", i));
    logprobs[i] =
        internal::Level(space.second_row.At(tokens[i]), space.window.top().logit, temperature) -
        space.window.LogZAt(temperature);
  }
  return logprobs;
}

}  // namespace kbt
