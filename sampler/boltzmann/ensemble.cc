#include "sampler/boltzmann/ensemble.h"

#include <algorithm>
#include <cmath>

#include "sampler/boltzmann/internal/spectrum.h"
#include "sampler/internal/base/status.h"
#include "sampler/internal/draw/plain_row.h"
#include "sampler/internal/rules/option_table.h"
#include "sampler/internal/rules/solve.h"

namespace kbt {
namespace {

using internal::kColdest;
using internal::kHottest;
using internal::Moments;
using internal::PlainRow;
using internal::Residual;

// Of the levels, which count energy from the ground state. Even the least gap between floats
// freezes out at kColdest, so that stands for 0.
Moments MomentsAt(const PlainRow& row, double temperature) {
  return row.WeighAt(std::max(temperature, kColdest));
}

Thermodynamics StateAt(const PlainRow& row, double temperature) {
  const Moments moments = MomentsAt(row, temperature);
  const double ground = -row.top().logit;
  return {
      .temperature = temperature,
      .log_z = (ground == 0 ? 0 : -ground / temperature) + moments.log_z,
      .free_energy = ground - temperature * moments.log_z,
      .mean_energy = ground - temperature * moments.mean,
      .entropy = moments.entropy(),
      .perplexity = std::exp(moments.entropy()),
      .heat_capacity = moments.variance,
  };
}

// Each is a quantity of one row, with its derivative by ln T.
using Quantity = Residual (*)(const Moments&, double temperature);
Residual Entropy(const Moments& m, double) { return {m.entropy(), m.variance}; }
Residual EnergyAboveGround(const Moments& m, double t) { return {-t * m.mean, t * m.variance}; }

// Rows that have opened before, less their finite masks at a temperature.
struct Rows {
  std::span<const Logits> all;
  double masked_at;
};

// If finite masks would leave one level in each row, they are taken for energies.
Rows Unmasked(std::span<const Logits> rows, double temperature = 1) {
  const bool has_levels = std::ranges::any_of(rows, [&](Logits logits) {
    const PlainRow row = *PlainRow::OpenUnmasked(logits, temperature);
    return row.CountThrough(internal::AfterAll(row.top().logit)) <
           row.CountThrough(internal::kLastRank);
  });
  return {rows, has_levels ? temperature : kHottest};
}

Residual MeanOver(Rows rows, Quantity quantity, double temperature) {
  Residual sum = {0, 0};
  for (const Logits row : rows.all) {
    const Residual term =
        quantity(MomentsAt(*PlainRow::OpenUnmasked(row, rows.masked_at), temperature), temperature);
    sum = {sum.value + term.value, sum.slope + term.slope};
  }
  const auto count = static_cast<double>(rows.all.size());
  return {sum.value / count, sum.slope / count};
}

// Also checks the rows.
absl::StatusOr<double> MeanGroundEnergy(std::span<const Logits> rows) {
  if (rows.empty()) return internal::Refuse("there are no rows");
  double sum = 0;
  for (size_t i = 0; i < rows.size(); ++i) {
    KBT_ASSIGN_OR_RETURN(const PlainRow row, internal::Within(PlainRow::Open(rows[i]), "row ", i));
    sum -= row.top().logit;
  }
  return sum / static_cast<double>(rows.size());
}

double Solve(Rows rows, Quantity quantity, double target) {
  return internal::SolveForTemperature([&](double temperature) {
    const Residual mean = MeanOver(rows, quantity, temperature);
    return Residual{mean.value - target, mean.slope};
  });
}

// The user's target is `offset` above the quantity.
absl::StatusOr<double> SolveInRange(Rows rows, Quantity quantity, std::string_view name,
                                    double target, double offset) {
  if (std::isnan(target)) return internal::Refuse("the target ", name, " is NaN");
  const double least = MeanOver(rows, quantity, kColdest).value;
  const double most = MeanOver(rows, quantity, kHottest).value;
  if (target - offset > internal::JustOver(least) && target - offset < internal::JustUnder(most)) {
    return Solve(rows, quantity, target - offset);
  }
  return absl::Status(kNoSolution, absl::StrCat("no finite positive temperature gives ", name, " ",
                                                target, ": it runs from ", least + offset,
                                                " at T = 0 to ", most + offset, " at infinite T"));
}

}  // namespace

absl::StatusOr<Thermodynamics> Measure(Logits logits, double temperature) {
  KBT_RETURN_IF_ERROR(internal::CheckTemperature(temperature));
  KBT_ASSIGN_OR_RETURN(const PlainRow row, PlainRow::Open(logits));
  return StateAt(row, temperature);
}

absl::StatusOr<std::vector<Thermodynamics>> Sweep(Logits logits,
                                                  std::span<const double> temperatures) {
  KBT_ASSIGN_OR_RETURN(const PlainRow row, PlainRow::Open(logits));
  std::vector<Thermodynamics> sweep;
  for (const double temperature : temperatures) {
    KBT_RETURN_IF_ERROR(internal::CheckTemperature(temperature));
    sweep.push_back(StateAt(row, temperature));
  }
  return sweep;
}

absl::StatusOr<Thermodynamics> MeltingPoint(Logits logits) {
  KBT_RETURN_IF_ERROR(PlainRow::Open(logits).status());
  const double masked_at = Unmasked({&logits, 1}).masked_at;
  const PlainRow row = *PlainRow::OpenUnmasked(logits, masked_at);
  const float top = row.top().logit;
  const double least_gap =
      double{top} - row.Nth(row.CountThrough(internal::AfterAll(top)) + 1).logit;
  if (least_gap == 0)
    return absl::Status(kNoSolution, "all the live logits are equal, so nothing melts");
  return StateAt(row, internal::MeltingTemperature(logits, top, least_gap, masked_at));
}

absl::StatusOr<double> TemperatureForEntropy(std::span<const Logits> rows, double entropy) {
  KBT_RETURN_IF_ERROR(MeanGroundEnergy(rows).status());
  return SolveInRange(Unmasked(rows), Entropy, "entropy", entropy, 0);
}

absl::StatusOr<double> TemperatureForMeanEnergy(std::span<const Logits> rows, double mean_energy) {
  KBT_ASSIGN_OR_RETURN(const double ground, MeanGroundEnergy(rows));
  return SolveInRange(Unmasked(rows), EnergyAboveGround, "mean energy", mean_energy, ground);
}

absl::StatusOr<double> CommonTemperature(Logits a, double temperature_a, Logits b,
                                         double temperature_b) {
  KBT_RETURN_IF_ERROR(internal::CheckTemperature(temperature_a));
  KBT_RETURN_IF_ERROR(internal::CheckTemperature(temperature_b));
  const auto [colder, hotter] = std::minmax(temperature_a, temperature_b);
  const Logits pair[] = {a, b};
  KBT_RETURN_IF_ERROR(MeanGroundEnergy(pair).status());
  const Rows both = Unmasked(pair, hotter);
  if (MeanOver(both, EnergyAboveGround, kHottest).value == 0) {
    return absl::Status(kNoSolution, "each row's logits are all equal, so no energy can flow");
  }
  const double energy =
      (MeanOver({{&a, 1}, both.masked_at}, EnergyAboveGround, temperature_a).value +
       MeanOver({{&b, 1}, both.masked_at}, EnergyAboveGround, temperature_b).value) /
      2;
  // Where rounding makes energy flat in T, the search may end anywhere on the plateau.
  return energy == 0 ? colder : std::clamp(Solve(both, EnergyAboveGround, energy), colder, hotter);
}

}  // namespace kbt
