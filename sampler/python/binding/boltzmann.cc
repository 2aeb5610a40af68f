// The softmax, and kbt.boltzmann.

#include "sampler/boltzmann/ensemble.h"
#include "sampler/boltzmann/heat_bath.h"
#include "sampler/boltzmann/units.h"
#include "sampler/python/binding/record.h"
#include "sampler/softmax.h"

namespace kbt::python {
namespace {

// Binds a function whose first argument is one row.
template <class Result, class... More>
auto OnOneRow(absl::StatusOr<Result> (*function)(Logits, More...)) {
  return [=](const ArrayLike& logits, More... more) {
    const Rows rows(logits);
    return Unlocked([&] { return function(rows.One(), more...); });
  };
}

// Binds a function of one row so that it also takes a matrix.
template <class... More>
auto OnEachRow(absl::StatusOr<Thermodynamics> (*function)(Logits, More...)) {
  return [=](const ArrayLike& logits, More... more) -> nb::any {
    const Rows rows(logits);
    if (rows.rank() == 1)
      return nb::borrow<nb::any>(nb::cast(Unlocked([&] { return function(rows[0], more...); })));
    std::vector<Thermodynamics> each;
    each.reserve(rows.size());
    for (size_t i = 0; i < rows.size(); ++i)
      each.push_back(
          Unlocked([&] { return internal::Within(function(rows[i], more...), "row ", i); }));
    return nb::borrow<nb::any>(Convert("Columns", each));
  };
}

auto OnAllRows(absl::StatusOr<double> (*solve)(std::span<const Logits>, double)) {
  return [=](const ArrayLike& logits, double target) {
    const Rows rows(logits);
    return Unlocked([&] { return solve(rows.All(), target); });
  };
}

void BindSoftmax(nb::module_& module) {
  module.def(
      "softmax",
      [](const ArrayLike& logits, double temperature) {
        return SoftmaxOf(Rows(logits), temperature);
      },
      "logits"_a, "temperature"_a = 1.0,
      "exp(logit / T) / Z in float64, for a row or for each row of a matrix.");
  module.def("logsumexp", OnOneRow(LogSumExp), "logits"_a, "temperature"_a = 1.0,
             "ln Z for one row.");
  module.def(
      "score_tokens",
      [](const ArrayLike& logits, const ArrayLike& tokens, double temperature) {
        const Rows rows(logits);
        const std::vector<Token> ids = ToIds(tokens, "tokens");
        return ToNumPy(Unlocked([&] { return ScoreTokens(rows.All(), ids, temperature); }));
      },
      "rows"_a, "tokens"_a, "temperature"_a = 1.0,
      "The logprob of tokens[i] under row i of a matrix.");
}

}  // namespace

NumPy<double> SoftmaxOf(const Rows& rows, double temperature) {
  if (rows.rank() == 1) return ToNumPy(Unlocked([&] { return Softmax(rows[0], temperature); }));
  std::vector<double> all;
  all.reserve(rows.size() * rows.columns());
  for (size_t i = 0; i < rows.size(); ++i) {
    const auto row =
        Unlocked([&] { return internal::Within(Softmax(rows[i], temperature), "row ", i); });
    all.insert(all.end(), row.begin(), row.end());
  }
  return InShape(std::move(all), {rows.size(), rows.columns()});
}

void BindBoltzmann(nb::module_& module) {
  BindSoftmax(module);
  Record<Thermodynamics>(
      module, "Thermodynamics",
      "A row as a canonical ensemble, at one temperature. Energy is minus the logit.")
      .Field("temperature", &Thermodynamics::temperature)
      .Field("log_z", &Thermodynamics::log_z)
      .Field("free_energy", &Thermodynamics::free_energy, "Minus a soft maximum of the logits.")
      .Field("mean_energy", &Thermodynamics::mean_energy, "Minus the expected logit.")
      .Field("entropy", &Thermodynamics::entropy, "In nats.")
      .Field("perplexity", &Thermodynamics::perplexity, "The effective number of choices.")
      .Field("heat_capacity", &Thermodynamics::heat_capacity, "d ln(perplexity) / d ln T");
  module.def("measure", OnEachRow(Measure), "logits"_a, "temperature"_a = 1.0,
             "A row's Thermodynamics at one temperature.\n\n"
             "Several rows give a list of them, which also has each field as an array.");
  module.def(
      "sweep",
      [](const ArrayLike& logits, const ArrayLike& temperatures) {
        const Doubles values = ToDoubles(temperatures, "temperatures");
        return OnOneRow(Sweep)(logits, std::span(values.data(), values.size()));
      },
      "logits"_a, "temperatures"_a, "One row at each of these temperatures.");
  module.def("melting_point", OnEachRow(MeltingPoint), "logits"_a,
             "Where heat capacity peaks, and the tail takes over. It takes rows as measure does.");
  module.def("temperature_for_entropy", OnAllRows(TemperatureForEntropy), "logits"_a, "entropy"_a,
             "The temperature that gives a row, or the mean over a matrix, this entropy.");
  module.def("temperature_for_mean_energy", OnAllRows(TemperatureForMeanEnergy), "logits"_a,
             "mean_energy"_a,
             "The temperature that gives a row, or the mean over a matrix, this mean energy.");
  module.def(
      "common_temperature",
      [](const ArrayLike& a, double temperature_a, const ArrayLike& b, double temperature_b) {
        const Rows other(b);
        return OnOneRow(CommonTemperature)(a, temperature_a, other.One(), temperature_b);
      },
      "a"_a, "temperature_a"_a, "b"_a, "temperature_b"_a,
      "Where two rows settle when they can trade energy.");

  module.attr("K_B") = kBoltzmann;
  module.def(
      "from_energies",
      [](const ArrayLike& energies, std::string_view unit, double kelvin) {
        const Doubles values = ToDoubles(energies, "energies");
        if (values.ndim() != 1) Throw("energies must be one row");
        Levels levels =
            Take(FromEnergies({values.data(), values.size()}, Take(EnergyUnitNamed(unit)), kelvin));
        return std::pair(ToNumPy(std::move(levels.logits)), levels.temperature);
      },
      "energies"_a, "unit"_a, "kelvin"_a,
      "The logits and the temperature, k_B T, of energy levels in 'eV', 'J' or 'kJ/mol'.\n\n"
      "Both are in that unit, and energies count from the lowest. Pass them to softmax or "
      "measure.");

  Record<StateCounts>(module, "StateCounts",
                      "The states of a heat bath that each token leaves open.")
      .Field("quanta", &StateCounts::quanta)
      .Field("log_states", &StateCounts::log_states)
      .Field("probabilities", &StateCounts::probabilities);
  const HeatBath usual;
  module.def(
      "count_states",
      [](const ArrayLike& logits, int64_t oscillators, double temperature, double quantum) {
        return OnOneRow(CountStates)(logits, HeatBath{oscillators, temperature, quantum});
      },
      "logits"_a, "oscillators"_a = usual.oscillators, "temperature"_a = usual.temperature,
      "quantum"_a = usual.quantum,
      "The distribution that counting a bath's states gives. It tends to the softmax as the bath "
      "grows.\n\nEach token's gap to the best is rounded to whole quanta.");
}

}  // namespace kbt::python
