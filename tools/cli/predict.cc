// kbt predict: a saved model's probability and class for each row of a table.

#include <algorithm>
#include <numeric>
#include <set>

#include "absl/strings/str_format.h"
#include "sampler/two_token/logistic.h"
#include "tools/cli/command.h"
#include "tools/cli/inputs.h"
#include "tools/cli/io/classes.h"
#include "tools/cli/terminal.h"

namespace kbt::cli {
namespace {

std::string AsCell(std::string_view text) {
  const std::string cell = Printable(io::AsSpreadsheetText(text));
  // A spreadsheet may split the line at a comma or a semicolon too.
  const bool needs_quotes = cell.find_first_of("\",;") != cell.npos && !io::ParseNumber(cell);
  return needs_quotes ? QuoteForCsv(cell) : cell;
}

bool HoldsLabels(const io::Table& table, size_t column, const LogisticModel& model) {
  for (size_t row = 0; row < table.rows(); ++row) {
    const auto is_cell = [&](const std::string& name) {
      return io::IsSameLabel(name, table.Cell(row, column));
    };
    if (std::ranges::none_of(model.classes, is_cell)) return false;
  }
  return true;
}

// As the flags say, or by name if both sides have names. Else in order, perhaps before a column of
// labels.
std::vector<size_t> FeatureColumns(const Arguments& arguments, const io::Table& table,
                                   const LogisticModel& model) {
  std::vector<size_t> columns(model.weights.size());
  if (arguments.Has("--columns") || arguments.Has("--ignore")) {
    columns = LoadColumns(arguments, table);
    if (columns.size() == model.weights.size()) return columns;
    Throw("that gives ", columns.size(), " columns, but the model takes ", model.weights.size(),
          " features");
  }
  const bool named =
      std::set(model.features.begin(), model.features.end()).size() == columns.size();
  if (named && !table.header().empty()) {
    for (size_t j = 0; j < columns.size(); ++j) {
      columns[j] = Take(table.ColumnNamed(model.features[j]));
    }
    return columns;
  }
  if (table.indented() && table.header().empty())
    Throw("line ", table.LineOf(0), ", column 1 is empty");
  if (table.columns() == columns.size() + 1 && HoldsLabels(table, columns.size(), model)) {
    Tell("note", "the last column is taken as labels");
  } else if (table.columns() != columns.size()) {
    Throw("line ", table.LineOf(0), " has ", table.columns(), " cells, but the model takes ",
          columns.size(), " features");
  }
  std::iota(columns.begin(), columns.end(), 0);
  return columns;
}

void RunPredict(const Arguments& arguments) {
  const double temperature = arguments.Number("--temperature", 1);
  const std::string path = arguments.Required("MODEL");
  const std::string json = Take(io::ReadFile(path));
  const LogisticModel model = Take(Within(LogisticModel::FromJson(json), path));
  Take(model.Predict(std::vector<double>(model.weights.size()), temperature));
  const io::Table table = LoadTable(arguments);
  const std::vector<size_t> columns = FeatureColumns(arguments, table, model);
  const std::vector<double> features = Take(table.Matrix(columns));

  const bool as_json = arguments.Has("--json");
  if (!as_json && !table.header().empty()) {
    std::string heading;
    for (const std::string& name : table.header()) absl::StrAppend(&heading, AsCell(name), "\t");
    Print(heading + "p\tclass");
  }
  for (size_t row = 0; row < table.rows(); ++row) {
    const auto x = std::span(features).subspan(row * columns.size(), columns.size());
    const Prediction p = Take(Within(model.Predict(x, temperature), "line ", table.LineOf(row)));
    const std::string& name = model.classes[p.label];
    if (as_json) {
      PrintJson({{"row", row},
                 {"features", x},
                 {"log_odds", p.log_odds},
                 {"probability", p.probability},
                 {"label", p.label},
                 {"class", name}});
      continue;
    }
    std::string line;
    for (size_t column = 0; column < table.columns(); ++column)
      absl::StrAppend(&line, AsCell(table.Cell(row, column)), "\t");
    Print(absl::StrFormat("%s%.4f\t%s", line, p.probability, AsCell(name)));
  }
}

}  // namespace

Command PredictCommand() {
  return {
      .name = "predict",
      .summary = "Prints each row of a table with its probability and class under a model",
      .examples = "kbt predict model.json points.csv",
      .flags =
          {
              {"MODEL", "FILE", "From kbt fit --save, or kbt fit --json"},
              {"TABLE", "FILE",
               "The features, by name or in order; a last column of labels may stay"},
              ColumnsFlag(),
              IgnoreFlag(),
              {"--temperature", "T", "Divides the weights and the bias"},
              {"--json", "", "Prints a JSON object a row"},
          },
      .run = RunPredict,
  };
}

}  // namespace kbt::cli
