// Closed forms, and the identities of thermodynamics on real rows.

#include <algorithm>
#include <numeric>
#include <utility>

#include "sampler/boltzmann/ensemble.h"
#include "sampler/boltzmann/heat_bath.h"
#include "sampler/boltzmann/units.h"
#include "sampler/softmax.h"
#include "tests/support/rows.h"
#include "tests/support/testing.h"

namespace kbt::testing {
namespace {

using ::testing::ElementsAre;

const Row kThree = {3, 1, 0.2f};

Thermodynamics At(Logits row, double temperature) { return Measure(row, temperature).value(); }

std::vector<double> Columns(const Thermodynamics& t) {
  return {t.log_z, t.free_energy, t.mean_energy, t.entropy, t.heat_capacity};
}

double EntropyOf(const std::vector<double>& probabilities) {
  double entropy = 0;
  for (const double p : probabilities) entropy -= p > 0 ? p * std::log(p) : 0;
  return entropy;
}

TEST(Ensemble, ThreeLogitsAtThreeTemperatures) {
  OnEveryTarget([] {
    const std::vector<Thermodynamics> sweep = Sweep(kThree, std::vector{0.3, 1.0, 1.7}).value();
    EXPECT_THAT(Columns(sweep[0]),
                AreNear({10.001360, -3.000408, -2.997211, 0.010657, 0.064091}, 1e-6));
    EXPECT_THAT(Columns(sweep[1]),
                AreNear({3.179104, -3.179104, -2.631367, 0.547737, 0.715254}, 1e-6));
    EXPECT_THAT(Columns(sweep[2]),
                AreNear({2.170825, -3.690402, -2.229801, 0.859177, 0.427212}, 1e-6));
  });
}

TEST(Ensemble, TwoLevelsKeepTheirDigitsFromColdToHot) {
  for (const double t : {0.002, 0.02, 1.0, 1e3, 1e50}) {
    const double x = 1 / t;
    const double excited = 1 / (1 + std::exp(x));
    const Thermodynamics got = At(Row{0, -1, -kInf}, t);
    EXPECT_NEAR(got.mean_energy / excited, 1, 1e-12) << t;
    EXPECT_NEAR(got.entropy / (std::log1p(std::exp(-x)) + x * excited), 1, 1e-12) << t;
    EXPECT_NEAR(got.heat_capacity / (x * x * excited * (1 - excited)), 1, 1e-12) << t;
  }
}

TEST(Ensemble, Limits) {
  const Row row = {5, 2, 5, -kInf, -1};
  EXPECT_THAT(Columns(At(row, 0)), ElementsAre(kInf, -5, -5, ::testing::DoubleEq(std::log(2)), 0));
  EXPECT_DOUBLE_EQ(At(Row{0, 0, -1}, 0).log_z, std::log(2));
  EXPECT_DOUBLE_EQ(At(row, 1e100).perplexity, 4);
  EXPECT_DOUBLE_EQ(At(row, 1e100).mean_energy, -11.0 / 4);
  EXPECT_NEAR(At(Row{3e38f, -3e38f}, 1e100).entropy, std::log(2), 1e-15);
}

TEST(Ensemble, AConstantMovesOnlyTheEnergies) {
  const Thermodynamics a = At(Row{3, 1, 0.25f}, 0.7);
  const Thermodynamics b = At(Row{1003, 1001, 1000.25f}, 0.7);
  EXPECT_THAT(Columns(b), AreNear({a.log_z + 1000 / 0.7, a.free_energy - 1000, a.mean_energy - 1000,
                                   a.entropy, a.heat_capacity},
                                  1e-12));
}

TEST(Ensemble, IdentitiesHoldOnRealRows) {
  for (const Row& row : RealRows()) {
    for (const double t : {0.8, 1.3, 4.0}) {
      const double dt = 1e-4 * t;
      const Thermodynamics here = At(row, t);
      const Thermodynamics below = At(row, t - dt);
      const Thermodynamics above = At(row, t + dt);
      const double du = above.mean_energy - below.mean_energy;
      EXPECT_NEAR(here.entropy, EntropyOf(Softmax(row, t).value()), 1e-10);
      EXPECT_NEAR(here.free_energy, here.mean_energy - t * here.entropy, 1e-11);
      EXPECT_NEAR((above.entropy - below.entropy) / du * t, 1, 1e-5);
      EXPECT_NEAR(du / (2 * dt) / here.heat_capacity, 1, 1e-5);
    }
  }
}

TEST(Ensemble, DivergenceIsTheGapInFreeEnergy) {
  const Row& row = RealRows()[4];
  const double t = 0.9;
  const std::vector<double> p = Softmax(row, t).value();
  const std::vector<double> q = Softmax(RealRows()[6], 1.2).value();
  double divergence = 0;
  for (size_t i = 0; i < q.size(); ++i) divergence += q[i] * std::log(q[i] / p[i]);
  const double free_energy =
      -std::inner_product(q.begin(), q.end(), row.begin(), 0.0) - t * EntropyOf(q);
  EXPECT_NEAR(divergence, (free_energy - At(row, t).free_energy) / t, 1e-9);
}

TEST(MeltingPoint, KnownPeaks) {
  EXPECT_NEAR(MeltingPoint(kThree).value().temperature, 0.892028, 1e-6);
  EXPECT_NEAR(MeltingPoint(Row{1, 0}).value().temperature, 0.416778, 1e-6);
  EXPECT_NEAR(MeltingPoint(Row{0, -4000}).value().temperature / 4000, 0.416778, 1e-6);
  EXPECT_THAT(MeltingPoint(Row{2, 2, -kInf}).status(), Fails(kNoSolution, "equal"));
}

TEST(MeltingPoint, IsTheHighestOfSeveralPeaks) {
  Row row(1000, -0.001f);
  row[0] = 0;
  row.resize(3000, -100);
  EXPECT_LT(MeltingPoint(row).value().temperature, 0.001);
  row.erase(row.begin() + 1, row.begin() + 999);
  EXPECT_GT(MeltingPoint(row).value().temperature, 10);
}

TEST(MeltingPoint, NoTemperatureHasMoreHeatCapacity) {
  for (uint64_t seed = 0; seed < 60; ++seed) {
    Dice dice(seed);
    Row row = MakeRow(static_cast<Shape>(seed % kShapes), 3000, dice);
    const double peak = MeltingPoint(row).value_or(Thermodynamics()).heat_capacity;
    std::erase_if(row, [top = double{std::ranges::max(row)}](float z) { return top - z >= 5000; });
    for (int step = -800; step < 4500; ++step)
      ASSERT_LE(At(row, std::exp(step / 50.0)).heat_capacity, peak * (1 + 1e-9)) << seed;
  }
}

// The slope of the heat capacity, from every token in long double, changes sign within 3e-7.
TEST(MeltingPoint, HasSevenDigitsOnLongRows) {
  for (uint64_t seed = 0; seed < 12; ++seed) {
    Dice dice(seed);
    const Row row = seed < 8 ? RealRows()[seed]
                             : MakeRow(seed % 2 ? Shape::kPeaked : Shape::kTied, 50'000, dice);
    const float top = std::ranges::max(row);
    const auto slope = [&](double temperature) {
      long double m[4] = {};
      for (const float logit : row) {
        const double x = (double{top} - logit) / temperature;
        long double term = std::exp(-x);
        for (long double& sum : m) sum += std::exchange(term, term * x);
      }
      const long double mean = m[1] / m[0];
      const long double variance = m[2] / m[0] - mean * mean;
      return m[3] / m[0] - mean * (3 * variance + mean * mean) - 2 * variance;
    };
    const double melting = MeltingPoint(row).value().temperature;
    EXPECT_GT(slope(melting * (1 - 3e-7)), 0) << seed;
    EXPECT_LT(slope(melting * (1 + 3e-7)), 0) << seed;
  }
}

TEST(Solve, InvertsEntropyAndEnergy) {
  EXPECT_NEAR(TemperatureForEntropy(kThree, 1).value(), 2.719353, 1e-6);
  const std::vector<Logits> rows(RealRows().begin(), RealRows().end());
  for (const double t : {0.1, 1.0, 50.0}) {
    double entropy = 0;
    double energy = 0;
    for (const Logits row : rows) {
      entropy += At(row, t).entropy / 8;
      energy += At(row, t).mean_energy / 8;
    }
    EXPECT_NEAR(TemperatureForEntropy(rows, entropy).value() / t, 1, 1e-9);
    EXPECT_NEAR(TemperatureForMeanEnergy(rows, energy).value() / t, 1, 1e-9);
  }
  for (const float gap : {1e-30f, 4999.0f}) {
    const Row row = {0, -gap};
    EXPECT_NEAR(At(row, TemperatureForEntropy(row, 0.3).value()).entropy, 0.3, 1e-10);
  }
}

TEST(Solve, AFiniteMaskPlaysNoPart) {
  Row masked = kThree;
  masked.resize(50'000, -1e9f);
  EXPECT_NEAR(MeltingPoint(masked).value().temperature, 0.892028, 1e-6);
  EXPECT_NEAR(TemperatureForEntropy(masked, 1).value(), 2.719353, 1e-6);
  EXPECT_THAT(TemperatureForEntropy(masked, 1.2), Fails(kNoSolution, "to 1.09861"));
  EXPECT_THAT(TemperatureForMeanEnergy(masked, 0), Fails(kNoSolution, "to -1.4"));
  EXPECT_NEAR(CommonTemperature(masked, 1, kThree, 2).value(),
              CommonTemperature(kThree, 1, kThree, 2).value(), 1e-9);
}

TEST(Solve, TakesNothingForAMaskIfThatWouldLeaveOneLevel) {
  const Row gap = {0, -6000};
  EXPECT_NEAR(MeltingPoint(gap).value().temperature, 6000 / 2.399357, 0.01);
  EXPECT_NEAR(TemperatureForEntropy(gap, Measure(gap, 2479)->entropy).value(), 2479, 0.01);
}

TEST(Solve, SaysWhenThereIsNoSolution) {
  EXPECT_THAT(TemperatureForEntropy(kThree, 1.2), Fails(kNoSolution, "from 0 at T = 0 to 1.09861"));
  EXPECT_THAT(TemperatureForEntropy(Row{1, 1, 0}, 0.5), Fails(kNoSolution, "from 0.693147"));
  EXPECT_THAT(TemperatureForMeanEnergy(kThree, -3), Fails(kNoSolution, "from -3 at T = 0 to -1.4"));
  EXPECT_THAT(TemperatureForEntropy(kThree, NAN), IsRefused("NaN"));
  EXPECT_THAT(TemperatureForEntropy(std::vector<Logits>{kThree, Row{NAN}}, 1),
              Fails(kBadLogit, "row 1"));
  EXPECT_THAT(Measure(kThree, -1).status(), IsRefused("temperature"));
}

TEST(Contact, KeepsEnergyAndGainsEntropy) {
  const Row& a = RealRows()[2];
  const Row& b = RealRows()[7];
  for (const double cold : {0.0, 0.5}) {
    const double t = CommonTemperature(a, 2, b, cold).value();
    EXPECT_NEAR(At(a, t).mean_energy + At(b, t).mean_energy,
                At(a, 2).mean_energy + At(b, cold).mean_energy, 1e-10);
    EXPECT_GT(At(a, t).entropy + At(b, t).entropy, At(a, 2).entropy + At(b, cold).entropy);
  }
  EXPECT_EQ(CommonTemperature(a, 0.7, b, 0.7).value(), 0.7);
  EXPECT_THAT(CommonTemperature(Row{1}, 1, Row{2, 2}, 2), Fails(kNoSolution, "no energy"));
}

TEST(HeatBath, CountsWhatEnumerationCounts) {
  const Row row = {0, -1, -3, -99, -kInf};
  const StateCounts counts =
      CountStates(row, {.oscillators = 3, .temperature = 2.5, .quantum = 1}).value();
  ASSERT_EQ(counts.quanta, 6);
  std::vector<double> ways(row.size());
  for (int state = 0; state < 7 * 7 * 7; ++state) {
    const int in_bath = state % 7 + state / 7 % 7 + state / 49;
    for (size_t i = 0; i < row.size(); ++i)
      ways[i] += static_cast<float>(in_bath) - row[i] == 6 ? 1 : 0;
  }
  ASSERT_THAT(ways, ElementsAre(28, 21, 10, 0, 0));
  for (size_t i = 0; i < row.size(); ++i) {
    EXPECT_NEAR(std::exp(counts.log_states[i]), ways[i], 1e-12);
    EXPECT_NEAR(counts.probabilities[i], ways[i] / 59, 1e-15);
  }
}

TEST(HeatBath, TendsToTheSoftmaxAsOneOverItsSize) {
  const double best = Softmax(kThree, 1.7).value()[0];
  for (const int64_t size : {100, 10'000, 1'000'000}) {
    const StateCounts counts =
        CountStates(kThree, {.oscillators = size, .temperature = 1.7, .quantum = 0.2}).value();
    EXPECT_NEAR(counts.probabilities[0], best, 0.3 / static_cast<double>(size));
  }
  EXPECT_THAT(CountStates(kThree, {.oscillators = 0}).status(), IsRefused("oscillators"));
  EXPECT_THAT(CountStates(kThree, {.quantum = 1e-9}).status(), IsRefused("larger quantum"));
}

TEST(TargetEntropy, HoldsAtEveryStep) {
  Sampler sampler = Make({.seed = 1, .presence_penalty = 3, .target_entropy = 2.5});
  for (const Row& row : RealRows()) {
    EXPECT_NEAR(EntropyOf(sampler.Probabilities(row).value().probabilities), 2.5, 1e-9);
    Draw(sampler, row, 1);
  }
  EXPECT_THAT(Make({.target_entropy = 9}).Probabilities(kThree).value().probabilities,
              AreNear({1 / 3.0, 1 / 3.0, 1 / 3.0}, 1e-15));
  EXPECT_THAT(Make({.target_entropy = 0}).Probabilities(Row{1, 1, 0}).value().probabilities,
              AreNear({0.5, 0.5, 0}, 1e-15));
  EXPECT_THAT(Sampler::Create({.temperature = 0.5, .target_entropy = 1}).status(),
              IsRefused("target_entropy"));
}

// The wanted values are CODATA's k_B in eV, and the gas constant.
TEST(Units, OneGapHasOneOccupancyInEveryUnitAndAtAnyOffset) {
  EXPECT_NEAR(kElectronvolt.k_b, 8.617333262e-5, 1e-14);
  EXPECT_NEAR(kKilojoulePerMole.k_b, 8.314462618e-3, 1e-12);
  for (const auto& [name, gap] :
       {std::pair("kJ/mol", 6.0), {"eV", 0.0621856179}, {"J", 9.96323440e-21}}) {
    for (const double offset : {0.0, -1e6 * gap}) {
      const EnergyUnit unit = EnergyUnitNamed(name).value();
      const Levels levels = FromEnergies({{offset + gap, offset, kInf}}, unit, 298).value();
      const double upper = 1 / (1 + std::exp(6 / (8.314462618e-3 * 298)));
      EXPECT_THAT(Softmax(levels.logits, levels.temperature).value(),
                  AreNear({upper, 1 - upper, 0}, 1e-7));
      // Schottky's peak is at 0.41678 of the gap.
      EXPECT_NEAR(MeltingPoint(levels.logits)->temperature / gap, 0.41678, 1e-5);
    }
  }
}

TEST(Units, WhatIsNotPhysicalIsRefused) {
  EXPECT_THAT(EnergyUnitNamed("kcal").status(), IsRefused("eV, J or kJ/mol"));
  for (const double kelvin : {-20.0, 0.0, double{kInf}, std::nan("")})
    EXPECT_THAT(FromEnergies({{0, 1}}, kJoule, kelvin).status(), IsRefused("kelvin"));
  for (const double energy : {1e39, double{-kInf}, std::nan("")})
    EXPECT_THAT(FromEnergies({{0, energy}}, kJoule, 1).status(), IsRefused("energy 1"));
  EXPECT_THAT(FromEnergies({}, kJoule, 1).status(), IsRefused("no level"));
}

TEST(Explain, TellsWhatEachStageCut) {
  const Options options = {.top_k = 4,
                           .top_p = 0.8,
                           .xtc_probability = 1,
                           .xtc_threshold = 0.3,
                           .logit_bias = {{5, -kInf}}};
  const Explanation step = Make(options).Explain(LogOf({40, 30, 15, 10, 5, 99})).value();
  EXPECT_EQ(step.logits.back(), -kInf);
  const auto cut = [](Stage stage, size_t before, size_t after, double mass) {
    return ::testing::FieldsAre(stage, before, after, ::testing::DoubleNear(mass, 1e-6));
  };
  EXPECT_THAT(step.cuts,
              ElementsAre(cut(Stage::kTopK, 5, 4, 0.05), cut(Stage::kTopP, 4, 3, 10 / 95.0),
                          cut(Stage::kXtc, 3, 2, 40 / 85.0)));
  EXPECT_THAT(Make({.temperature = 0}).Explain(LogOf({3, 1})).value().cuts,
              ElementsAre(cut(Stage::kTemperature, 2, 1, 0.25)));
}

}  // namespace
}  // namespace kbt::testing
