// kbt fit: a logistic model of a table.

#include <algorithm>
#include <cmath>

#include "absl/strings/str_format.h"
#include "sampler/study/page.h"
#include "sampler/two_token/logistic.h"
#include "tools/cli/command.h"
#include "tools/cli/inputs.h"
#include "tools/cli/io/classes.h"
#include "tools/cli/io/files.h"
#include "tools/cli/terminal.h"

namespace kbt::cli {
namespace {

size_t LabelColumn(const Arguments& arguments, const io::Table& table) {
  const std::optional<std::string> name = arguments.Text("--label");
  return name ? FindColumn(table, "--label", *name) : table.columns() - 1;
}

std::vector<size_t> ChooseFeatures(const Arguments& arguments, const io::Table& table,
                                   size_t label) {
  std::vector<size_t> columns = LoadColumns(arguments, table);
  if (std::erase(columns, label) > 0 && arguments.Has("--columns"))
    Throw("--columns has column ", label + 1, ", which is the label");
  if (columns.empty()) Throw("no column is left to be a feature");
  return columns;
}

std::string_view VerdictOn(const LogisticFit& fit) {
  if (fit.separated) {
    return "A plane separates the classes, so no finite optimum exists: the size of the weights "
           "says\n"
           "only when the search stopped. --l2 gives a finite optimum.";
  }
  return fit.converged ? "It converged."
                       : "It did NOT converge, so these may not be the best weights. Features that "
                         "nearly repeat\neach other are the usual cause.";
}

std::string Describe(const LogisticFit& fit, size_t rows) {
  const LogisticModel& model = fit.model;
  std::string text = absl::StrCat("The log-odds of ", Printable(model.classes[1]), " against ",
                                  Printable(model.classes[0]), " are the sum of\n");
  for (size_t j = 0; j < model.weights.size(); ++j) {
    absl::StrAppendFormat(
        &text, "%14.6g * %s\n", model.weights[j],
        model.features.empty() ? absl::StrCat("feature ", j + 1) : Printable(model.features[j]));
  }
  absl::StrAppendFormat(
      &text, "%14.6g\n\n%d of %d rows are classified rightly, with a mean loss of %.4g.\n%s",
      model.bias, std::lround(fit.accuracy * static_cast<double>(rows)), rows, fit.loss,
      VerdictOn(fit));
  return text;
}

void WriteFitPage(const std::string& path, const LogisticFit& fit, Json report,
                  const io::Table& table, std::span<const double> features,
                  std::span<const uint8_t> labels) {
  constexpr std::string_view kBody =
#include "tools/cli/pages/fit.html.inc"
      ;
  constexpr size_t kMostPoints = 5000;
  const LogisticModel& model = fit.model;
  const size_t width = model.weights.size();
  const size_t shown = std::min(labels.size(), kMostPoints);
  Json data = {{"fit", std::move(report)}, {"verdict", VerdictOn(fit)}};
  for (size_t i = 0; i < shown; ++i) {
    const size_t row = i * labels.size() / shown;
    const std::span<const double> x = features.subspan(row * width, width);
    data["points"].push_back({{"line", table.LineOf(row)},
                              {"x", x.first(std::min<size_t>(width, 2))},
                              {"label", labels[row]},
                              {"log_odds", Take(model.Predict(x)).log_odds}});
  }
  Take(io::WriteFile(path, study::RenderPage("kbt fit", kBody, data)));
}

void RunFit(const Arguments& arguments) {
  const double l2 = arguments.Number("--l2", 0);
  const io::Table table = LoadTable(arguments);
  if (table.columns() < 2)
    Throw("line ", table.LineOf(0), " has one cell; a fit needs features and a label");
  const size_t label_column = LabelColumn(arguments, table);
  const std::vector<size_t> columns = ChooseFeatures(arguments, table, label_column);
  std::vector<std::string> names;
  for (const size_t column : columns) {
    if (!table.header().empty()) names.push_back(table.header()[column]);
  }
  const std::vector<double> features =
      Take(Within(table.Matrix(columns), "with column ", label_column + 1, " as --label"));
  io::Classes classes = Take(io::Classify(io::LabelsOf(table, label_column)));
  ChoosePositive(arguments, classes);

  LogisticFit fit = Take(FitLogistic(features, classes.labels, {.l2 = l2}));
  fit.model.features = std::move(names);
  fit.model.classes = classes.names;
  const std::string saved = Take(fit.model.ToJson());
  Json report = Json::parse(saved);
  report.update({{"l2", l2},
                 {"converged", fit.converged},
                 {"separated", fit.separated},
                 {"iterations", fit.iterations},
                 {"rows", table.rows()},
                 {"loss", fit.loss},
                 {"accuracy", fit.accuracy}});

  if (const auto path = arguments.Text("--save")) Take(io::WriteFile(*path, saved + "\n"));
  if (const auto path = arguments.Text("--html")) {
    WriteFitPage(*path, fit, report, table, features, classes.labels);
  }
  arguments.Has("--json") ? PrintJson(report) : Print(Describe(fit, table.rows()));
}

}  // namespace

Command FitCommand() {
  return {
      .name = "fit",
      .summary = "Fits a logistic model to a table of features and labels",
      .examples =
          "kbt fit points.csv --l2 1 --save model.json\n"
          "kbt fit points.csv --label outcome --html fit.html",
      .flags =
          {
              {"TABLE", "FILE", "Text with a row a line, or - for standard input"},
              {"--label", "COLUMN", "Its name, or its number from 1. Default: the last"},
              ColumnsFlag(),
              IgnoreFlag(),
              PositiveFlag(),
              {"--l2", "L", "Adds (L / 2) |w|^2 to the summed loss"},
              {"--save", "FILE", "Writes the model, for kbt predict"},
              {"--html", "FILE", "Writes a page that draws the points and the model"},
              {"--json", "", "Prints the model and how the fit went, as JSON"},
          },
      .run = RunFit,
  };
}

}  // namespace kbt::cli
