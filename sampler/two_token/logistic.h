// Logistic regression: sampling between two tokens whose logits are (0, w.x + b).

#ifndef KBT_SAMPLER_TWO_TOKEN_LOGISTIC_H_
#define KBT_SAMPLER_TWO_TOKEN_LOGISTIC_H_

#include <array>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"

namespace kbt {

struct Prediction {
  double log_odds = 0;     // (w.x + b) / T
  double probability = 0;  // Of class 1.
  int label = 0;           // 1 if the log-odds are positive.
};

struct LogisticModel {
  std::vector<double> weights = {};
  double bias = 0;

  // For whoever reads or applies a saved model; the arithmetic ignores them.
  std::vector<std::string> features = {};  // Empty, or a name for each weight.
  std::array<std::string, 2> classes = {"0", "1"};

  // A temperature, above 0, only rescales the weights and the bias.
  absl::StatusOr<Prediction> Predict(std::span<const double> x, double temperature = 1) const;

  // Versioned JSON that reads back to an equal model, in this release and every later one.
  // FromJson ignores other keys, so it also reads the output of `kbt fit --json`.
  absl::StatusOr<std::string> ToJson() const;
  static absl::StatusOr<LogisticModel> FromJson(std::string_view json);

  bool operator==(const LogisticModel&) const = default;
};

struct FitOptions {
  // Adds (l2 / 2) |w|^2 to the summed loss, in the features' own units and not on the bias.
  // This is scikit-learn's C = 1 / l2.
  double l2 = 0;
  int max_iterations = 10'000;
};

struct LogisticFit {
  LogisticModel model;

  // By Newton's estimate, the loss is within a relative 1e-10 of its least. A feature that others
  // predict to 7 digits counts as theirs, and past 500 features the estimate ignores correlation.
  // Never true if `separated`.
  bool converged = false;

  // A plane parts the classes, perhaps with points on it, and l2 is 0. The loss then falls for ever
  // as the model cools toward T = 0. It still classifies, but the size of its weights says only
  // when the search stopped. Any l2 above 0 gives a finite optimum.
  bool separated = false;

  int iterations = 0;
  double loss = 0;  // The mean negative log-likelihood, in nats, without the penalty.
  double accuracy = 0;
};

// Maximum likelihood, by L-BFGS. `features` holds a row for each label, one row after another, and
// a label is 0 or 1. Without l2, the predictions do not depend on the features' scales or offsets.
// The data is not copied; the fit needs one more double for each row.
absl::StatusOr<LogisticFit> FitLogistic(std::span<const double> features,
                                        std::span<const uint8_t> labels,
                                        const FitOptions& options = {});

}  // namespace kbt

#endif  // KBT_SAMPLER_TWO_TOKEN_LOGISTIC_H_
