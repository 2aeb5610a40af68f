#include "sampler/two_token/calibration.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <map>

#include "sampler/boltzmann/ensemble.h"
#include "sampler/internal/base/status.h"
#include "sampler/internal/draw/plain_row.h"
#include "sampler/internal/rules/option_table.h"
#include "sampler/two_token/internal/as_given.h"
#include "sampler/two_token/internal/likelihood.h"
#include "sampler/two_token/logistic.h"
#include "sampler/two_token/yes_no.h"

namespace kbt {
namespace {

using internal::Refuse;

class Scorecard {
 public:
  void Add(double loss, double confidence, bool right) {
    ++rows_;
    loss_ += loss;
    excess_[std::min(kBins - 1, static_cast<size_t>(confidence * kBins))] +=
        confidence - (right ? 1 : 0);
  }

  Quality Total() const {
    double error = 0;
    for (const double excess : excess_) error += std::abs(excess);
    return {loss_ / rows_, error / rows_};
  }

 private:
  static constexpr size_t kBins = 10;
  double rows_ = 0;
  double loss_ = 0;
  std::array<double, kBins> excess_ = {};
};

absl::Status Score(Logits row, Token observed, double temperature, Scorecard& card) {
  if (row.ids()) return Refuse("calibration needs full rows, not short lists");
  KBT_ASSIGN_OR_RETURN(const auto plain, internal::PlainRow::OpenUnmasked(row));
  KBT_RETURN_IF_ERROR(internal::CheckId(observed, row.size(), "the label"));
  if (plain.At(observed) == internal::kDead) {
    return Refuse("the observed token ", observed, " has a logit of ", row[observed],
                  ", which is a mask, so no temperature gives it a chance");
  }
  const internal::Entry top = plain.top();
  const double log_z = plain.LogZAt(temperature);
  card.Add(log_z - internal::Level(row[observed], top.logit, temperature), std::exp(-log_z),
           observed == top.id);
  return absl::OkStatus();
}

absl::StatusOr<Quality> QualityAt(std::span<const Logits> rows, std::span<const Token> observed,
                                  double temperature) {
  Scorecard card;
  for (size_t i = 0; i < rows.size(); ++i) {
    if (observed[i] == kIgnoredLabel) continue;
    KBT_RETURN_IF_ERROR(
        internal::Within(Score(rows[i], observed[i], temperature, card), "row ", i));
  }
  return card.Total();
}

Quality QualityAt(std::span<const double> log_odds, std::span<const uint8_t> labels, double slope,
                  double bias) {
  Scorecard card;
  for (size_t i = 0; i < labels.size(); ++i) {
    const double scaled = slope * log_odds[i] + bias;
    card.Add(internal::LossAt(labels[i] != 0 ? scaled : -scaled), Sigmoid(std::abs(scaled)),
             (scaled > 0) == (labels[i] != 0));
  }
  return card.Total();
}

absl::Status CheckCounts(size_t rows, size_t labels) {
  if (rows == 0) return Refuse("there are no rows");
  return rows == labels ? absl::OkStatus()
                        : Refuse("there are ", rows, " rows but ", labels, " labels");
}

// The entropy of the labels' own frequencies.
template <class Label>
double BaseRateLoss(std::span<const Label> labels) {
  std::map<Token, double> counts;
  for (const Token label : labels) ++counts[label];
  const double rows = static_cast<double>(labels.size()) - counts[kIgnoredLabel];
  counts.erase(kIgnoredLabel);
  double loss = 0;
  for (const auto& [label, count] : counts) loss += count / rows * std::log(rows / count);
  return loss;
}

}  // namespace

absl::StatusOr<TemperatureCalibration> TemperatureCalibration::Evaluate(
    std::span<const Logits> rows, std::span<const Token> observed) const {
  KBT_RETURN_IF_ERROR(CheckCounts(rows.size(), observed.size()));
  KBT_RETURN_IF_ERROR(internal::CheckTemperature(temperature));
  if (temperature == 0) return Refuse("a calibration's temperature is not 0");
  TemperatureCalibration judged = *this;
  judged.skipped = std::ranges::count(observed, kIgnoredLabel);
  if (judged.skipped == rows.size())
    return Refuse("every label is ", kIgnoredLabel, ", which leaves no rows");
  KBT_ASSIGN_OR_RETURN(judged.before, QualityAt(rows, observed, 1));
  size_t like_probabilities = 0;
  for (size_t i = 0; i < rows.size(); ++i)
    like_probabilities += observed[i] != kIgnoredLabel && internal::LooksLikeProbabilities(rows[i]);
  KBT_RETURN_IF_ERROR(
      internal::CheckRowsAreLogits(like_probabilities, rows.size() - judged.skipped));
  KBT_ASSIGN_OR_RETURN(judged.after,
                       temperature == 1 ? judged.before : QualityAt(rows, observed, temperature));
  judged.base_rate_loss = BaseRateLoss(observed);
  return judged;
}

absl::StatusOr<PlattScaling> PlattScaling::Evaluate(std::span<const double> log_odds,
                                                    std::span<const uint8_t> labels) const {
  KBT_RETURN_IF_ERROR(CheckCounts(log_odds.size(), labels.size()));
  for (size_t i = 0; i < labels.size(); ++i) {
    if (!std::isfinite(Apply(log_odds[i])))
      return Refuse("row ", i, ": its log-odds are ", log_odds[i]);
    if (labels[i] > 1) return Refuse("row ", i, ": a label must be 0 or 1; got ", labels[i]);
  }
  KBT_RETURN_IF_ERROR(internal::CheckNotProbabilities(log_odds));
  PlattScaling judged = *this;
  judged.before = QualityAt(log_odds, labels, 1, 0);
  judged.after = QualityAt(log_odds, labels, slope, bias);
  judged.base_rate_loss = BaseRateLoss(labels);
  return judged;
}

absl::StatusOr<TemperatureCalibration> CalibrateTemperature(std::span<const Logits> rows,
                                                            std::span<const Token> observed) {
  KBT_ASSIGN_OR_RETURN(TemperatureCalibration fit,
                       TemperatureCalibration().Evaluate(rows, observed));
  double energy = 0;
  std::vector<Logits> used;
  for (size_t i = 0; i < rows.size(); ++i) {
    if (observed[i] != kIgnoredLabel) energy -= used.emplace_back(rows[i])[observed[i]];
  }
  const absl::StatusOr<double> temperature =
      TemperatureForMeanEnergy(used, energy / static_cast<double>(used.size()));
  if (temperature.status().code() == kNoSolution) {
    // Near T = 0 the loss is astronomical unless every observed token is a top one.
    KBT_ASSIGN_OR_RETURN(const Quality frozen, QualityAt(rows, observed, internal::kColdest));
    return absl::Status(
        kNoSolution,
        absl::StrCat("no finite positive temperature fits best: ",
                     frozen.loss <= fit.before.loss
                         ? "every observed token has its row's top logit, so colder is never worse"
                         : "the observed logits are no higher than chance would pick, so hotter is "
                           "always better"));
  }
  KBT_RETURN_IF_ERROR(temperature.status());
  fit.temperature = *temperature;
  KBT_ASSIGN_OR_RETURN(fit.after, QualityAt(rows, observed, *temperature));
  return fit;
}

absl::StatusOr<PlattScaling> CalibrateLogOdds(std::span<const double> log_odds,
                                              std::span<const uint8_t> labels) {
  KBT_RETURN_IF_ERROR(CheckCounts(log_odds.size(), labels.size()));
  KBT_RETURN_IF_ERROR(internal::CheckNotProbabilities(log_odds, /*least=*/1));
  KBT_ASSIGN_OR_RETURN(const LogisticFit fit, FitLogistic(log_odds, labels));
  if (!fit.converged) {
    return absl::Status(kNoSolution, fit.separated
                                         ? "no finite scaling fits best: a threshold on the "
                                           "log-odds parts the labels, so colder is always better"
                                         : "the search for the scaling did not converge");
  }
  const double slope = fit.model.weights[0];
  if (slope <= 0) {
    return absl::Status(kNoSolution,
                        "no finite positive temperature fits best: the log-odds do not rise with "
                        "the labels; the judge is at chance, or yes and no are swapped");
  }
  return PlattScaling{slope, fit.model.bias, {}, {}}.Evaluate(log_odds, labels);
}

}  // namespace kbt
