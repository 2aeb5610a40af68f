// Makes a model's probabilities agree with what really happened. Where no finite answer exists,
// the code is kNoSolution and the message says why. Probabilities in place of logits or log-odds
// are refused.

#ifndef KBT_SAMPLER_TWO_TOKEN_CALIBRATION_H_
#define KBT_SAMPLER_TWO_TOKEN_CALIBRATION_H_

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "absl/status/statusor.h"
#include "sampler/errors.h"
#include "sampler/logits.h"

namespace kbt {

struct Quality {
  double loss = 0;  // The mean negative log-likelihood, in nats.

  // How far the best choice's probability is from how often it was right: the mean gap over ten
  // equal bins of that probability, each weighted by its rows.
  double calibration_error = 0;
};

// As an observed token, it leaves its row out. PyTorch's losses mark padding with it.
inline constexpr Token kIgnoredLabel = -100;

struct TemperatureCalibration {
  double temperature = 1;
  Quality before;  // At T = 1.
  Quality after;
  size_t skipped = 0;  // The rows of kIgnoredLabel.
  // The loss of ignoring the rows, and guessing each label at the rate at which it occurs in them.
  double base_rate_loss = 0;
  std::vector<std::string> classes = {};  // Empty, or for rows of two logits their names.

  // The same temperature, with the figures of other data. To apply it, see Softmax.
  absl::StatusOr<TemperatureCalibration> Evaluate(std::span<const Logits> rows,
                                                  std::span<const Token> observed) const;
};

// The temperature of greatest likelihood for the token observed after each full row. It is the one
// at which the model's mean energy is that of those tokens.
absl::StatusOr<TemperatureCalibration> CalibrateTemperature(std::span<const Logits> rows,
                                                            std::span<const Token> observed);

// Calibrated log-odds are slope * log_odds + bias: a temperature of 1 / slope, and a shift.
struct PlattScaling {
  double slope = 1;
  double bias = 0;
  Quality before;
  Quality after;
  double base_rate_loss = 0;  // Of always answering with the share of labels that are 1.

  // For whoever applies a saved scaling; the arithmetic ignores them.
  std::vector<std::string> classes = {};  // Empty, or the names of 0 and 1.
  std::vector<Token> yes = {};            // The tokens that the log-odds were of, if any.
  std::vector<Token> no = {};

  double Apply(double log_odds) const { return slope * log_odds + bias; }

  // The same scaling, with the figures of other data.
  absl::StatusOr<PlattScaling> Evaluate(std::span<const double> log_odds,
                                        std::span<const uint8_t> labels) const;
};

// By maximum likelihood, on labels of 0 or 1 as they are, without Platt's smoothing.
absl::StatusOr<PlattScaling> CalibrateLogOdds(std::span<const double> log_odds,
                                              std::span<const uint8_t> labels);

// Versioned JSON, which this release and every later one loads with all its figures.
using Calibration = std::variant<TemperatureCalibration, PlattScaling>;
absl::StatusOr<std::string> SaveCalibration(const Calibration& calibration);
absl::StatusOr<Calibration> LoadCalibration(std::string_view json);

}  // namespace kbt

#endif  // KBT_SAMPLER_TWO_TOKEN_CALIBRATION_H_
