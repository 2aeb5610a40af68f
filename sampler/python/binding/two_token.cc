// kbt.two_token.

#include "sampler/python/binding/record.h"
#include "sampler/softmax.h"
#include "sampler/two_token/calibration.h"
#include "sampler/two_token/internal/as_given.h"
#include "sampler/two_token/logistic.h"
#include "sampler/two_token/yes_no.h"

namespace kbt::python {
namespace {

// The results for a matrix, as columns.
struct Odds {
  std::vector<double> log_odds;
  std::vector<double> probability;
};

template <class Score>
Odds ScoreEach(size_t rows, const Score& score) {
  const WithoutTheGil release;
  Odds odds;
  for (size_t i = 0; i < rows; ++i) {
    const auto result = Take(internal::Within(score(i), "row ", i));
    odds.log_odds.push_back(result.log_odds);
    odds.probability.push_back(result.probability);
  }
  return odds;
}

// `classes` are the names that a fit knows. If it has none, it gains those of the labels.
std::vector<uint8_t> ToLabels(nb::handle source, std::vector<std::string>& classes) {
  const nb::object classified = CallIn("kbt._classes", "classify", source, classes);
  classes = nb::cast<std::vector<std::string>>(classified[1]);
  const auto values = nb::cast<Doubles>(classified[0]);
  return {values.data(), values.data() + values.size()};
}

// Token ids, or for rows of two logits two words.
std::vector<Token> ToObserved(nb::handle source, const Rows& rows,
                              std::vector<std::string>& classes) {
  if (rows.columns() != 2 || !nb::cast<bool>(CallIn("kbt._classes", "has_words", source)))
    return ToIds(source, "observed");
  const std::vector<uint8_t> labels = ToLabels(source, classes);
  return {labels.begin(), labels.end()};
}

Doubles ToMatrix(nb::handle features) {
  Doubles matrix = ToDoubles(features, "features");
  if (matrix.ndim() != 2) Throw("features must have 2 dimensions; got ", matrix.ndim());
  return matrix;
}

void BindModel(nb::module_& module) {
  nb::class_<LogisticModel>(module, "LogisticModel", "Two tokens whose logits are (0, w.x + b).")
      .def("__repr__", Describe)
      .def(nb::init<std::vector<double>, double>(), "weights"_a, "bias"_a = 0.0)
      .def_rw("weights", &LogisticModel::weights)
      .def_rw("bias", &LogisticModel::bias)
      .def_rw("features", &LogisticModel::features, "Empty, or a name for each weight.")
      .def_rw("classes", &LogisticModel::classes)
      .def(
          "predict",
          [](const LogisticModel& self, const ArrayLike& features, double temperature) {
            const Doubles x = ToMatrix(ConvertArray("by_name", features, self.features));
            // A copy, since another thread may change the model while the GIL is released.
            return ScoreEach(x.shape(0), [&, model = self](size_t i) {
              return model.Predict({x.data() + i * x.shape(1), x.shape(1)}, temperature);
            });
          },
          "features"_a, "temperature"_a = 1.0,
          "The odds of class 1 for each row of a matrix. A DataFrame's columns go by name, if the\n"
          "model has `features`.")
      .def(
          "to_json", [](const LogisticModel& self) { return Take(self.ToJson()); },
          "The saved form, which `kbt predict` reads.")
      .def_static(
          "from_json", [](std::string_view json) { return Take(LogisticModel::FromJson(json)); },
          "json"_a)
      .def("__getstate__", [](const LogisticModel& self) { return Take(self.ToJson()); })
      .def("__setstate__", [](LogisticModel& self, std::string_view json) {
        new (&self) LogisticModel(Take(LogisticModel::FromJson(json)));
      });
  Record<LogisticFit>(module, "LogisticFit", "A model, and how its fit went.")
      .Field("model", &LogisticFit::model)
      .Field("converged", &LogisticFit::converged)
      .Field("separated", &LogisticFit::separated,
             "A plane parts the classes, so no finite optimum exists without l2.")
      .Field("iterations", &LogisticFit::iterations)
      .Field("loss", &LogisticFit::loss, "The mean negative log-likelihood, without the penalty.")
      .Field("accuracy", &LogisticFit::accuracy);
  module.def(
      "fit_logistic",
      [](const ArrayLike& features, const ArrayLike& labels, double l2, int max_iterations) {
        const Doubles x = ToMatrix(features);
        std::vector<std::string> classes;
        const std::vector<uint8_t> y = ToLabels(labels, classes);
        if (x.shape(0) != y.size())
          Throw("there are ", x.shape(0), " rows but ", y.size(), " labels");
        LogisticFit fit =
            Unlocked([&] { return FitLogistic({x.data(), x.size()}, y, {l2, max_iterations}); });
        FromState(ConvertArray("column_names", features), fit.model.features);
        if (!classes.empty()) fit.model.classes = {classes[0], classes[1]};
        return fit;
      },
      "features"_a, "labels"_a, "l2"_a = 0.0, "max_iterations"_a = FitOptions().max_iterations,
      "Maximum likelihood on labels of two classes. `l2` is scikit-learn's 1 / C.");
}

// What both kinds of calibration have.
template <class Fit>
Record<Fit>& BindShared(Record<Fit>& record) {
  record.bound().def_static(
      "from_json",
      [](std::string_view json) {
        const Calibration loaded = Take(LoadCalibration(json));
        if (const Fit* fit = std::get_if<Fit>(&loaded)) return *fit;
        Throw("this is the saved form of a ", std::holds_alternative<PlattScaling>(loaded)
                                                  ? "PlattScaling"
                                                  : "TemperatureCalibration");
      },
      "json"_a, "From what to_json or `kbt calibrate --save` gave.");
  return record.Field("before", &Fit::before)
      .Field("after", &Fit::after)
      .Field("base_rate_loss", &Fit::base_rate_loss, "The loss of guessing each label at its rate.")
      .Field("classes", &Fit::classes, "Their names, if the labels had any.")
      .Method(
          "to_json", [](const Fit& self) { return Take(SaveCalibration(self)); },
          "The saved form, which `kbt calibrate --load` reads.");
}

void BindCalibration(nb::module_& module) {
  Record<Quality>(module, "Quality", "How well probabilities agree with what happened.")
      .Field("loss", &Quality::loss)
      .Field("calibration_error", &Quality::calibration_error);
  Record<TemperatureCalibration> temperature(module, "TemperatureCalibration",
                                             "The temperature of greatest likelihood.");
  temperature.Field("temperature", &TemperatureCalibration::temperature);
  BindShared(temperature)
      .Field("skipped", &TemperatureCalibration::skipped, "The rows whose label was -100.")
      .Method(
          "apply",
          [](const TemperatureCalibration& self, const ArrayLike& logits) {
            const Rows rows(logits);
            Unlocked([&] { return internal::CheckNotProbabilities(rows.All()); });
            return SoftmaxOf(rows, self.temperature);
          },
          "logits"_a, "The calibrated probabilities of a row or a matrix, in its shape.")
      .Method(
          "evaluate",
          [](TemperatureCalibration self, const ArrayLike& logits, const ArrayLike& observed) {
            const Rows rows(logits);
            const std::vector<Token> ids = ToObserved(observed, rows, self.classes);
            return Unlocked([&] { return self.Evaluate(rows.All(), ids); });
          },
          "logits"_a, "observed"_a, "The same temperature, with the figures of held-out data.");

  Record<PlattScaling> platt(module, "PlattScaling",
                             "Calibrated log-odds are slope * log_odds + bias.");
  platt.Field("slope", &PlattScaling::slope).Field("bias", &PlattScaling::bias);
  BindShared(platt)
      .Field("yes", &PlattScaling::yes, "The tokens that `kbt calibrate` was given, if any.")
      .Field("no", &PlattScaling::no)
      .Method(
          "apply",
          [](const PlattScaling& self, const ArrayLike& log_odds) {
            const Doubles x = ToDoubles(log_odds, "log_odds");
            Take(internal::CheckNotProbabilities(std::span(x.data(), x.size())));
            return ScoreEach(x.size(), [&](size_t i) -> absl::StatusOr<YesNo> {
              const double scaled = self.Apply(x.data()[i]);
              if (std::isnan(scaled)) Throw("its log-odds are NaN");
              return YesNo{scaled, Sigmoid(scaled)};
            });
          },
          "log_odds"_a, "The calibrated odds of each score.")
      .Method(
          "evaluate",
          [](PlattScaling self, const ArrayLike& log_odds, const ArrayLike& labels) {
            const Doubles x = ToDoubles(log_odds, "log_odds");
            const std::vector<uint8_t> y = ToLabels(labels, self.classes);
            return Unlocked([&] { return self.Evaluate({x.data(), x.size()}, y); });
          },
          "log_odds"_a, "labels"_a, "The same scaling, with the figures of held-out data.");
  module.def(
      "calibrate_temperature",
      [](const ArrayLike& logits, const ArrayLike& observed) {
        const Rows rows(logits);
        std::vector<std::string> classes;
        const std::vector<Token> ids = ToObserved(observed, rows, classes);
        auto fit = Unlocked([&] { return CalibrateTemperature(rows.All(), ids); });
        fit.classes = classes;
        return fit;
      },
      "logits"_a, "observed"_a,
      "The temperature that best fits the token observed after each row.");
  module.def(
      "calibrate_log_odds",
      [](const ArrayLike& log_odds, const ArrayLike& labels) {
        const Doubles x = ToDoubles(log_odds, "log_odds");
        std::vector<std::string> classes;
        const std::vector<uint8_t> y = ToLabels(labels, classes);
        auto fit = Unlocked([&] { return CalibrateLogOdds({x.data(), x.size()}, y); });
        fit.classes = classes;
        return fit;
      },
      "log_odds"_a, "labels"_a, "Platt scaling, on labels of two classes.");
}

}  // namespace

void BindTwoToken(nb::module_& module) {
  Record<Odds>(module, "Odds", "A value for each row. Rank by the log-odds, which never saturate.")
      .Array("log_odds", &Odds::log_odds)
      .Array("probability", &Odds::probability);
  module.def("sigmoid", Sigmoid, "log_odds"_a.noconvert(),
             "The softmax of the logits (0, log_odds), at the second.");
  module.def(
      "sigmoid",
      [](const ArrayLike& log_odds) {
        const Doubles x = ToDoubles(log_odds, "log_odds");
        std::vector<double> p(x.size());
        std::transform(x.data(), x.data() + x.size(), p.begin(), Sigmoid);
        if (x.ndim() == 0) return nb::borrow<nb::any>(nb::float_(p[0]));
        return nb::borrow<nb::any>(
            InShape(std::move(p), {x.shape_ptr(), x.shape_ptr() + x.ndim()}).cast());
      },
      "log_odds"_a, "Of each number in an array.");
  module.def(
      "score_yes_no",
      [](const ArrayLike& logits, const ArrayLike& yes, const ArrayLike& no, double temperature) {
        const Rows rows(logits);
        const std::vector<Token> yes_ids = ToIds(yes, "yes");
        const std::vector<Token> no_ids = ToIds(no, "no");
        return ScoreEach(rows.size(), [&](size_t i) {
          return ScoreYesNo(rows[i], yes_ids, no_ids, temperature);
        });
      },
      "logits"_a, "yes"_a, "no"_a, "temperature"_a = 1.0,
      "One set of token ids against another, for a row or each row of a matrix.");
  module.def(
      "refuse_probabilities",
      [](const ArrayLike& logits) { Take(internal::CheckNotProbabilities(Rows(logits).All())); },
      "logits"_a);
  module.def("is_positive_word", internal::IsPositiveWord, "word"_a, "other"_a,
             "For kbt._classes: whether `word` names class 1.");
  BindModel(module);
  BindCalibration(module);
}

}  // namespace kbt::python
