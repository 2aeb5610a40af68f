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

}  // namespace kbt
