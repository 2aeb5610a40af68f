#include <algorithm>

#include "sampler/softmax.h"
#include "sampler/two_token/calibration.h"
#include "sampler/two_token/logistic.h"
#include "sampler/two_token/yes_no.h"
#include "tests/support/rows.h"
#include "tests/support/testing.h"

namespace kbt::testing {
namespace {

using Labels = std::vector<uint8_t>;
using Numbers = std::vector<double>;

struct Data {
  Numbers features;
  Labels labels;

  std::span<const double> Row(size_t i) const {
    const size_t width = features.size() / labels.size();
    return std::span(features).subspan(i * width, width);
  }
  LogisticFit Fit(const FitOptions& options = {}) const {
    return FitLogistic(features, labels, options).value();
  }
};

// Correlated features, and labels that follow a logistic model of them.
Data Overlapping(size_t rows, size_t width, Dice& dice) {
  Data data;
  for (size_t i = 0; i < rows; ++i) {
    const double shared = dice.Normal();
    double field = 0.5;
    for (size_t j = 0; j < width; ++j)
      field += (j % 2 ? -0.6 : 0.8) * data.features.emplace_back(shared + dice.Normal());
    data.labels.push_back(dice.Chance(Sigmoid(field)));
  }
  return data;
}

TEST(TwoTokens, TheSamplerDrawsByTheSigmoid) {
  const LogisticModel model = {.weights = {0.5, -2}, .bias = 1};
  const Numbers x = {3, 0.5};
  const Row logits = {0, static_cast<float>(model.Predict(x).value().log_odds)};
  for (const double t : {1.0, 2.5}) {
    const double p = model.Predict(x, t).value().probability;
    EXPECT_DOUBLE_EQ(p, 1 / (1 + std::exp(-1.5 / t)));
    EXPECT_NEAR(Softmax(logits, t).value()[1], p, 1e-14);
    Sampler sampler = Make({.temperature = t, .seed = 1});
    constexpr double kDraws = 200'000;  // Five deviations: one false alarm in a million seeds.
    EXPECT_NEAR(std::ranges::count(Draw(sampler, logits, kDraws), 1), kDraws * p,
                5 * std::sqrt(kDraws * p * (1 - p)));
  }
}

TEST(YesNo, SumsEachSetAndNeverSaturates) {
  const YesNo score = ScoreYesNo(LogOf({1, 2, 99, 3, 6}), Ids{0, 1, 3}, Ids{4}).value();
  EXPECT_NEAR(score.probability, 0.5, 1e-7);
  for (const float z : {18.0f, 20.0f, 5000.0f}) {
    EXPECT_EQ(ScoreYesNo(Row{0, z, NAN}, Ids{1}, Ids{0}, 2).value().log_odds, z / 2);
  }
  EXPECT_LT(Sigmoid(18), Sigmoid(20));
  EXPECT_EQ(ScoreYesNo(Row{0, -kInf}, Ids{1}, Ids{0}).value().probability, 0);
}

TEST(YesNo, RefusesBadSets) {
  const Row row = {0, 1, NAN, -kInf, -kInf};
  EXPECT_THAT(ScoreYesNo(row, Ids{}, Ids{0}).status(), IsRefused("empty"));
  EXPECT_THAT(ScoreYesNo(row, Ids{1, 0}, Ids{0}).status(), IsRefused("token 0 is in both"));
  EXPECT_THAT(ScoreYesNo(row, Ids{1, 1}, Ids{0}).status(), IsRefused("twice"));
  EXPECT_THAT(ScoreYesNo(row, Ids{5}, Ids{0}).status(), IsRefused("token 5"));
  EXPECT_THAT(ScoreYesNo(row, Ids{2}, Ids{0}).status(), Fails(kBadLogit, "token 2"));
  EXPECT_THAT(ScoreYesNo(row, Ids{3}, Ids{4}).status(), Fails(kNoCandidate, "-inf"));
}

TEST(Fit, TwoGroupsGiveTheirLogOdds) {
  const LogisticFit fit = Data{{0, 0, 0, 0, 1e6, 1e6, 1e6, 1e6}, {0, 0, 0, 1, 0, 1, 1, 1}}.Fit();
  EXPECT_TRUE(fit.converged);
  EXPECT_FALSE(fit.separated);
  EXPECT_NEAR(fit.model.bias, -std::log(3), 1e-6);
  EXPECT_NEAR(fit.model.weights[0] * 1e6, 2 * std::log(3), 1e-6);
  EXPECT_EQ(fit.accuracy, 0.75);
  EXPECT_NEAR(fit.loss, -0.75 * std::log(0.75) - 0.25 * std::log(0.25), 1e-12);
}

TEST(Fit, ConvergedMeansThatTheGradientVanishes) {
  for (uint64_t seed = 0; seed < 40; ++seed) {
    Dice dice(seed);
    const size_t width = dice.Below(20);
    const Data data = Overlapping(400, width, dice);
    const double l2 = dice.OneOf({0.0, 0.01, 30.0});
    const LogisticFit fit = data.Fit({.l2 = l2});
    ASSERT_TRUE(fit.converged) << seed;
    Numbers gradient(width + 1);
    for (size_t i = 0; i < data.labels.size(); ++i) {
      const double miss = fit.model.Predict(data.Row(i)).value().probability - data.labels[i];
      for (size_t j = 0; j <= width; ++j) gradient[j] += miss * (j < width ? data.Row(i)[j] : 1);
    }
    for (size_t j = 0; j < width; ++j) gradient[j] += l2 * fit.model.weights[j];
    EXPECT_THAT(gradient, AreNear(Numbers(width + 1), 1e-4)) << seed;
  }
}

TEST(Fit, SaysWhenItStoppedShort) {
  Dice dice(1);
  const LogisticFit fit = Overlapping(400, 10, dice).Fit({.max_iterations = 2});
  EXPECT_FALSE(fit.converged);
  EXPECT_FALSE(fit.separated);
  EXPECT_EQ(fit.iterations, 2);
}

TEST(Fit, PredictionsIgnoreUnitsOffsetsAndUselessColumns) {
  Dice dice(2);
  const Data plain = Overlapping(300, 3, dice);
  Data odd = {{}, plain.labels};
  for (size_t i = 0; i < plain.labels.size(); ++i) {
    const auto x = plain.Row(i);
    odd.features.insert(odd.features.end(),
                        {x[0] * 1e-200, x[1] * 1e200, 1.7e9 + 60 * x[2], 0.1, x[0] + x[1]});
  }
  const LogisticFit a = plain.Fit();
  const LogisticFit b = odd.Fit();
  EXPECT_TRUE(b.converged);
  for (size_t i = 0; i < plain.labels.size(); ++i) {
    EXPECT_NEAR(b.model.Predict(odd.Row(i)).value().probability,
                a.model.Predict(plain.Row(i)).value().probability, 1e-6);
  }
}

TEST(Fit, NearlyCollinearFeaturesReachTheSameOptimum) {
  Data raw = {{}, {1, 0, 1, 0, 0, 0, 1, 1}};
  Data centred = raw;
  for (const double t : {2007, 2013, 2014, 2017, 2018, 2018, 2019, 2020}) {
    raw.features.insert(raw.features.end(), {t, t * t, t * t * t});
    centred.features.insert(centred.features.end(),
                            {t - 2012, std::pow(t - 2012, 2), std::pow(t - 2012, 3)});
  }
  EXPECT_TRUE(centred.Fit().converged);
  EXPECT_NEAR(raw.Fit().loss, centred.Fit().loss, 1e-8);
}

TEST(Fit, ALongTableWithARareFeatureConverges) {
  Dice dice(4);
  Data data = Overlapping(20'000, 3, dice);
  for (size_t i = 0; i < data.labels.size(); ++i) data.features[3 * i + 2] = i % 4000 == 1 ? 1 : 0;
  data.labels[1] = 1 - data.labels[4001];
  EXPECT_TRUE(data.Fit().converged);
  EXPECT_TRUE(Overlapping(20'000, 3, dice).Fit().converged);
}

TEST(Fit, AFarOutlierOnItsOwnSideChangesNothing) {
  Dice dice(3);
  Data data = Overlapping(200, 1, dice);
  const double weight = data.Fit().model.weights[0];
  data.features.push_back(1e12);
  data.labels.push_back(1);
  const LogisticFit fit = data.Fit();
  EXPECT_TRUE(fit.converged);
  EXPECT_NEAR(fit.model.weights[0], weight, 1e-5);
}

TEST(Separation, WholeOrWithPointsOnThePlane) {
  const Labels labels = {0, 0, 0, 1, 1, 1};
  const LogisticFit whole = Data{{-2, -1, 0, 1e-3, 1, 2}, labels}.Fit();
  EXPECT_TRUE(whole.separated && !whole.converged);
  EXPECT_EQ(whole.accuracy, 1);
  const Data touching = {{-2, -1, 0, 0, 1, 2}, labels};
  EXPECT_TRUE(touching.Fit().separated);
  EXPECT_TRUE(touching.Fit({.l2 = 1e-6}).converged);
  EXPECT_FALSE(touching.Fit({.l2 = 1e-6}).separated);
  const LogisticFit crossing = Data{{-2, -1, 1e-4, 0, 1, 2}, labels}.Fit();
  EXPECT_TRUE(crossing.converged && !crossing.separated);
}

// A feature that only a few rows have separates just if those rows share a label. Here they lie
// far out on their own side already, so the loss barely shows it, and the axes are then turned.
TEST(Separation, ByARareFeature) {
  for (uint64_t seed = 0; seed < 60; ++seed) {
    Dice dice(seed);
    const Data base = Overlapping(200, 1, dice);
    const bool agree = seed % 2 == 0;
    const double turn = seed % 4 < 2 ? 0 : 0.5;
    const double far = dice.OneOf({0.0, 5.0, 40.0});
    Data data;
    const auto add = [&](double x, double rare, uint8_t label) {
      data.features.insert(data.features.end(), {x - turn * rare, rare + turn * x});
      data.labels.push_back(label);
    };
    for (size_t i = 0; i < base.labels.size(); ++i) add(base.features[i], 0, base.labels[i]);
    add(far, 1, 1);
    add(agree ? far + 1 : -far, 1, agree ? 1 : 0);
    EXPECT_EQ(data.Fit().separated, agree) << seed;
  }
}

TEST(Fit, RefusesBadData) {
  const auto fit = [](const Data& data, const FitOptions& options = {}) {
    return FitLogistic(data.features, data.labels, options).status();
  };
  EXPECT_THAT(fit({{}, {}}), IsRefused("no rows"));
  EXPECT_THAT(fit({{1, 2, 3}, {0, 1}}), IsRefused("equal rows"));
  EXPECT_THAT(fit({{1, 2}, {1, 1}}), IsRefused("both classes"));
  EXPECT_THAT(fit({{1, 2}, {0, 2}}), IsRefused("0 or 1"));
  EXPECT_THAT(fit({{1, 2, 3, NAN}, {0, 1}}), IsRefused("row 1, feature 1"));
  EXPECT_THAT(fit({{1, 2}, {0, 1}}, {.l2 = -1}), IsRefused("l2"));
}

TEST(Model, Version1StaysReadable) {
  const LogisticModel model = {{0.1, -3e-300}, 13.5, {"x", "é"}, {"no", "yes"}};
  const std::string json =
      R"({"bias":13.5,"classes":["no","yes"],"features":["x","é"],"format":"kbt.logistic","version":1,"weights":[0.1,-3e-300]})";
  EXPECT_EQ(model.ToJson().value(), json);
  EXPECT_EQ(LogisticModel::FromJson(json).value(), model);
}

TEST(Model, RefusesWhatItCannotUse) {
  const auto read = [](const std::string& rest) {
    return LogisticModel::FromJson(R"({"format": "kbt.logistic", )" + rest + "}").status();
  };
  EXPECT_THAT(LogisticModel::FromJson("{}").status(), IsRefused("expected the format"));
  EXPECT_THAT(read(R"("version": 2)"), IsRefused("version 1; got 2"));
  EXPECT_THAT(read(R"("version": 1, "weights": [1])"), IsRefused("no \"bias\""));
  EXPECT_THAT(read(R"("version": 1, "weights": ["1"])"), IsRefused("\"weights\" is malformed"));
  EXPECT_THAT(
      read(
          R"("version": 1, "weights": [1], "bias": 0, "features": ["a", "b"], "classes": ["0", "1"])"),
      IsRefused("2 feature names"));
  const LogisticModel model = {.weights = {1}};
  EXPECT_THAT(model.Predict(Numbers{1, 2}).status(), IsRefused("takes 1 features"));
  EXPECT_THAT(model.Predict(Numbers{NAN}).status(), IsRefused("NaN"));
  EXPECT_THAT(model.Predict(Numbers{1}, 0).status(), IsRefused("temperature"));
}

TEST(Calibration, MatchesTheObservedEnergy) {
  const Row row = {2, 0};
  const std::vector<Logits> rows(4, row);
  const TemperatureCalibration best = CalibrateTemperature(rows, Ids{0, 0, 0, 1}).value();
  EXPECT_NEAR(best.temperature, 2 / std::log(3), 1e-10);
  EXPECT_NEAR(best.before.loss, std::log1p(std::exp(-2)) + 0.5, 1e-12);
  EXPECT_NEAR(best.before.calibration_error, Sigmoid(2) - 0.75, 1e-12);
  EXPECT_NEAR(best.after.calibration_error, 0, 1e-10);
  EXPECT_THAT(CalibrateTemperature(rows, Ids{0, 0, 0, 0}).status(),
              Fails(kNoSolution, "top logit"));
  EXPECT_THAT(CalibrateTemperature(rows, Ids{1, 1, 1, 0}).status(), Fails(kNoSolution, "chance"));
  EXPECT_THAT(CalibrateTemperature(rows, Ids{1, 1, 0, 0}).status(), Fails(kNoSolution, "chance"));
  EXPECT_THAT(CalibrateTemperature(rows, Ids{0, 1}).status(), IsRefused("4 rows but 2 labels"));
  EXPECT_THAT(CalibrateTemperature(rows, Ids{0, 0, 2, 1}).status(), IsRefused("row 2"));
  EXPECT_THAT(CalibrateTemperature(std::vector<Logits>{Row{0, -kInf}}, Ids{1}).status(),
              IsRefused("-inf"));
}

TEST(Calibration, RecoversTheTemperatureThatDrewTheTokens) {
  Sampler sampler = Make({.temperature = 1.25, .seed = 1});
  std::vector<Logits> rows;
  Ids tokens;
  for (size_t i = 0; i < 800; ++i)
    tokens.push_back(sampler.Sample(rows.emplace_back(RealRows()[i % 8])).value());
  const TemperatureCalibration best = CalibrateTemperature(rows, tokens).value();
  EXPECT_NEAR(best.temperature, 1.25, 0.06);  // Five times T / sqrt(rows * heat capacity).
  EXPECT_LT(best.after.loss, best.before.loss);
  EXPECT_LT(best.after.calibration_error, best.before.calibration_error);
}

TEST(Calibration, PlattScaling) {
  const Numbers log_odds = {-4, -4, -4, -4, 8, 8, 8, 8};
  const PlattScaling best = CalibrateLogOdds(log_odds, Labels{0, 0, 0, 1, 0, 1, 1, 1}).value();
  EXPECT_NEAR(best.slope, std::log(3) / 6, 1e-7);
  EXPECT_NEAR(best.bias, -std::log(3) / 3, 1e-7);
  EXPECT_NEAR(best.before.calibration_error, (Sigmoid(4) + Sigmoid(8)) / 2 - 0.75, 1e-12);
  EXPECT_NEAR(best.after.calibration_error, 0, 1e-7);
  EXPECT_THAT(CalibrateLogOdds(log_odds, Labels{0, 0, 0, 0, 0, 1, 1, 1}).status(),
              Fails(kNoSolution, "parts the labels"));
  EXPECT_THAT(CalibrateLogOdds(log_odds, Labels{1, 1, 1, 0, 1, 0, 0, 0}).status(),
              Fails(kNoSolution, "swapped"));
}

}  // namespace
}  // namespace kbt::testing
