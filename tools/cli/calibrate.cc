// kbt calibrate: the temperature, or the Platt scaling, that best fits what really happened.

#include <array>
#include <set>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "sampler/softmax.h"
#include "sampler/two_token/calibration.h"
#include "sampler/two_token/internal/as_given.h"
#include "sampler/two_token/yes_no.h"
#include "tools/cli/command.h"
#include "tools/cli/inputs.h"
#include "tools/cli/io/files.h"
#include "tools/cli/terminal.h"

namespace kbt::cli {
namespace {

using Labels = std::vector<io::Label>;

// A fit beats the base rate on its own data by half a nat in all, by luck alone. Three nats would
// come once in seventy times.
std::string AgainstTheBaseRate(double loss, double base_rate_loss, std::span<const Token> labels) {
  std::set<Token> distinct(labels.begin(), labels.end());
  distinct.erase(kIgnoredLabel);
  const size_t rows = labels.size() - std::ranges::count(labels, kIgnoredLabel);
  if (distinct.size() < 2) return "Every label is the same, so guessing it cannot be beaten.";
  if (distinct.size() > 2 && rows < 5 * distinct.size())
    return "Most labels are rare, so the base rate, which is taken from them, looks better than it "
           "is.";
  if ((base_rate_loss - loss) * static_cast<double>(rows) < 3)
    return "This is NOT clearly better than guessing the base rate.";
  return absl::StrFormat("The loss is %.0f %% under that of guessing the base rate.",
                         100 * (1 - loss / base_rate_loss));
}

template <class Fit>
void Report(const Arguments& arguments, const Fit& fit, std::span<const Token> labels, Json result,
            std::string_view headline) {
  if (const auto path = arguments.Text("--save")) {
    const std::string saved = Take(SaveCalibration(fit));
    Take(io::WriteFile(*path, saved + "\n"));
  }
  const std::string verdict = AgainstTheBaseRate(fit.after.loss, fit.base_rate_loss, labels);
  if (arguments.Has("--json")) {
    result.update({{"loss_before", fit.before.loss},
                   {"loss_after", fit.after.loss},
                   {"base_rate_loss", fit.base_rate_loss},
                   {"calibration_error_before", fit.before.calibration_error},
                   {"calibration_error_after", fit.after.calibration_error},
                   {"verdict", verdict}});
    return PrintJson(result);
  }
  Print(
      absl::StrFormat("%s\n\n%-18s %9s %9s %10s\n%-18s %9.4f %9.4f %10.4f\n%-18s %9.4f %9.4f\n\n%s",
                      headline, "", "before", "after", "base rate", "loss, in nats",
                      fit.before.loss, fit.after.loss, fit.base_rate_loss, "calibration error",
                      fit.before.calibration_error, fit.after.calibration_error, verdict));
}

bool IsIgnored(const io::Label& label) { return io::ParseNumber(label.text) == kIgnoredLabel; }

// For each row a token, a class of 0 or 1, or kIgnoredLabel.
struct Observed {
  std::vector<std::string> classes;  // Empty for tokens.
  std::vector<Token> labels;
};

// Held-out labels must mean what the fit's did, even if only one class occurs among them.
Observed ToKnownClasses(const std::vector<std::string>& classes, const Labels& labels) {
  Observed observed = {classes, {}};
  for (const io::Label& label : labels) {
    const auto known = std::ranges::find_if(
        classes, [&](const std::string& name) { return io::IsSameLabel(name, label.text); });
    if (known == classes.end() && !IsIgnored(label)) {
      Throw("labels: line ", label.line, " has ", io::Quote(label.text),
            ", but the fit's classes are ", io::Quote(classes[0]), " and ", io::Quote(classes[1]));
    }
    observed.labels.push_back(known == classes.end() ? kIgnoredLabel
                                                     : static_cast<Token>(known - classes.begin()));
  }
  return observed;
}

Observed ToClasses(const Arguments& arguments, const Labels& labels) {
  std::vector<io::Label> kept = labels;
  absl::StatusOr<io::Classes> classes = io::Classify(kept);  // -100 may be one of only two.
  const bool skips = !classes.ok() && std::erase_if(kept, IsIgnored) > 0;
  if (skips) classes = io::Classify(kept);
  Take(Within(classes.status(), "labels"));
  ChoosePositive(arguments, *classes);
  Observed observed = {{classes->names.begin(), classes->names.end()}, {}};
  auto next = classes->labels.begin();
  for (const io::Label& label : labels)
    observed.labels.push_back(skips && IsIgnored(label) ? kIgnoredLabel : *next++);
  return observed;
}

// Token ids, or for rows of two logits any two classes.
Observed ToTokens(const Arguments& arguments, const io::Rows& rows, const Labels& labels) {
  absl::StatusOr<std::vector<Token>> ids = Within(io::IdsOf(labels), "labels");
  const auto is_negative = [](Token id) { return id < 0 && id != kIgnoredLabel; };
  if (rows.columns() != 2 ||
      (ids.ok() && std::ranges::none_of(*ids, is_negative) && !arguments.Has("--positive"))) {
    return {{}, Take(std::move(ids))};
  }
  return ToClasses(arguments, labels);
}

void TellSkipped(size_t count) {
  if (count > 0)
    Tell("note",
         absl::StrCat("skipped ", count, count == 1 ? " row" : " rows", " whose label is -100"));
}

// Fits, unless a fit is `given`.
void JudgeTemperature(const Arguments& arguments, io::Rows& rows, const Labels& labels,
                      const TemperatureCalibration* given) {
  const Observed observed = given && !given->classes.empty()
                                ? ToKnownClasses(given->classes, labels)
                                : ToTokens(arguments, rows, labels);
  const std::vector<std::vector<float>> values = Take(rows.ReadAll());
  const std::vector<Logits> all(values.begin(), values.end());
  TemperatureCalibration fit = Take(given ? given->Evaluate(all, observed.labels)
                                          : CalibrateTemperature(all, observed.labels));
  fit.classes = observed.classes;
  TellSkipped(fit.skipped);
  const size_t used = all.size() - fit.skipped;
  Report(
      arguments, fit, observed.labels,
      {{"temperature", fit.temperature}, {"rows", used}, {"skipped", fit.skipped}},
      given ? absl::StrFormat("The saved T = %.5g, on %d observed tokens:", fit.temperature, used)
            : absl::StrFormat("T = %.5g fits the %d observed tokens best.", fit.temperature, used));
}

// `sides` has the tokens of yes and of no, if any. With no labels, no row is skipped.
std::vector<double> LoadLogOdds(const PlattScaling& sides, io::Rows& rows,
                                std::span<const Token> labels) {
  const bool has_sides = !sides.yes.empty() || !sides.no.empty();
  std::vector<double> log_odds;
  size_t like_probabilities = 0;
  Take(rows.ForEach([&](size_t i, Logits row) {
    like_probabilities += row.size() > 1 && internal::LooksLikeProbabilities(row);
    if (!labels.empty() && labels[i] == kIgnoredLabel) return;
    if (!has_sides && row.size() > 2)
      Throw("it has ", row.size(),
            " numbers; put one log-odds on each line, or name tokens with --yes and --no");
    YesNo score = {.log_odds = row[0]};
    if (has_sides || row.size() == 2) {
      score = Take(has_sides ? ScoreYesNo(row, sides.yes, sides.no)
                             : ScoreYesNo(row, std::array{1}, std::array{0}));
    }
    log_odds.push_back(score.log_odds);
    if (!std::isfinite(score.log_odds)) Throw("its log-odds are ", score.log_odds);
  }));
  Take(internal::CheckRowsAreLogits(like_probabilities, rows.size()));
  return log_odds;
}

void JudgePlatt(const Arguments& arguments, io::Rows& rows, const Labels& labels,
                PlattScaling fit) {
  const bool is_given = arguments.Has("--load");
  Observed observed =
      fit.classes.empty() ? ToClasses(arguments, labels) : ToKnownClasses(fit.classes, labels);
  const std::vector<double> log_odds = LoadLogOdds(fit, rows, observed.labels);
  const size_t skipped = std::erase(observed.labels, kIgnoredLabel);
  TellSkipped(skipped);
  const std::vector<uint8_t> bits(observed.labels.begin(), observed.labels.end());
  fit.classes = observed.classes;
  if (!is_given) {
    const absl::StatusOr<PlattScaling> best = CalibrateLogOdds(log_odds, bits);
    Take(best.status().code() == kNoSolution
             ? Within(best.status(), "with ", io::Quote(fit.classes[1]), " as --positive")
             : best.status());
    fit.slope = best->slope;
    fit.bias = best->bias;
  }
  fit = Take(fit.Evaluate(log_odds, bits));
  Report(arguments, fit, observed.labels,
         {{"temperature", 1 / fit.slope},
          {"slope", fit.slope},
          {"bias", fit.bias},
          {"classes", fit.classes},
          {"rows", log_odds.size()},
          {"skipped", skipped}},
         absl::StrFormat("The log-odds of %s are %s as %.5g * log-odds %c %.5g, so T = %.5g.",
                         Printable(fit.classes[1]), is_given ? "taken" : "best taken", fit.slope,
                         fit.bias < 0 ? '-' : '+', std::abs(fit.bias), 1 / fit.slope));
}

void Apply(const PlattScaling& fit, io::Rows& rows, bool as_json) {
  const std::vector<double> log_odds = LoadLogOdds(fit, rows, {});
  if (rows.columns() == 1) {
    Take(internal::CheckNotProbabilities(log_odds));
    if (!internal::CheckNotProbabilities(log_odds, /*least=*/1).ok())
      Tell("note",
           "these look like probabilities, but are read as log-odds; if they are, give "
           "ln(p / (1 - p))");
  }
  for (size_t i = 0; i < log_odds.size(); ++i) {
    const double scaled = fit.Apply(log_odds[i]);
    as_json ? PrintJson({{"row", i}, {"log_odds", scaled}, {"probability", Sigmoid(scaled)}})
            : Print(absl::StrFormat("%.6g", Sigmoid(scaled)));
  }
}

void Apply(const TemperatureCalibration& fit, io::Rows& rows, bool as_json) {
  const std::vector<std::vector<float>> values = Take(rows.ReadAll());
  const std::vector<Logits> all(values.begin(), values.end());
  Take(internal::CheckNotProbabilities(all));
  for (size_t i = 0; i < all.size(); ++i) {
    if (i == 0) WarnOfProbabilities(all[i]);
    const std::vector<double> p = Take(Within(Softmax(all[i], fit.temperature), "row ", i));
    as_json ? PrintJson({{"row", i}, {"probabilities", p}}) : Print(absl::StrJoin(p, "\t"));
  }
}

// What --load names, or else a calibration of the kind that the flags ask to fit.
Calibration ChooseCalibration(const Arguments& arguments) {
  const auto yes = LoadIds(arguments, "--yes");
  const auto no = LoadIds(arguments, "--no");
  if (yes.has_value() != no.has_value()) Throw("--yes and --no go together");
  const bool is_platt = arguments.Has("--platt") || yes;
  Calibration calibration = is_platt ? Calibration(PlattScaling()) : TemperatureCalibration();
  if (const auto path = arguments.Text("--load")) {
    for (const char* flag : {"--save", "--positive"}) {
      if (arguments.Has(flag)) Throw(flag, " is for a new fit, and does not go with --load");
    }
    const std::string json = Take(io::ReadFile(*path));
    calibration = Take(Within(LoadCalibration(json), *path));
  }
  PlattScaling* const platt = std::get_if<PlattScaling>(&calibration);
  if (is_platt && !platt) Throw("--load has a temperature, and not a Platt scaling");
  if (yes && no) {
    if (yes->empty() || no->empty()) Throw("--yes and --no each need a token");
    platt->yes = *yes;
    platt->no = *no;
  }
  return calibration;
}

// The labels are a column of ROWS.
std::pair<io::Rows, Labels> LoadLabelledRows(const Arguments& arguments) {
  if (arguments.Has("--labels")) Throw("give --label or --labels, not both");
  const io::Table table = LoadTable(arguments, "ROWS");
  const size_t label = FindColumn(table, "--label", arguments.Required("--label"));
  std::vector<size_t> columns = LoadColumns(arguments, table);
  std::erase(columns, label);
  if (columns.empty()) Throw("no column is left for the scores");
  return {Take(Within(io::Rows::FromColumns(table, columns), "--columns chooses the scores")),
          io::LabelsOf(table, label)};
}

std::pair<io::Rows, std::optional<Labels>> LoadRowsAndLabels(const Arguments& arguments,
                                                             bool takes_scores) {
  if (arguments.Has("--label")) return LoadLabelledRows(arguments);
  if (arguments.Has("--columns") || arguments.Has("--ignore"))
    Throw("--columns and --ignore go with --label");
  const std::optional<std::string> path = arguments.Text("--labels");
  if (!path && !arguments.Has("--load"))
    Throw("--labels is required, or --label if the labels are a column of ROWS");
  io::Rows rows = LoadRows(arguments);
  if (const std::optional<size_t> column = rows.ColumnLikeLabels()) {
    Throw("column ", *column + 1, " looks like labels and not logits; name it with --label, or ",
          "save the logits as .npy");
  }
  if (takes_scores) {
    if (!path && rows.size() == 1 && rows.columns() == 2)
      Tell("note", "this one row is read as two scores, and not as the logits of no and yes");
    rows.StandUp();
  }
  if (!path) return {std::move(rows), std::nullopt};
  Labels labels = io::LabelsOf(LoadTable(arguments, "--labels", rows.size()));
  return {std::move(rows), std::move(labels)};
}

void RunCalibrate(const Arguments& arguments) {
  const Calibration calibration = ChooseCalibration(arguments);
  const PlattScaling* const platt = std::get_if<PlattScaling>(&calibration);
  auto [rows, labels] = LoadRowsAndLabels(arguments, platt && platt->yes.empty());
  if (!platt && rows.columns() == 1) Throw("each row has one number; for log-odds, add --platt");
  if (!labels) {
    const auto apply = [&, &rows = rows](const auto& fit) {
      Apply(fit, rows, arguments.Has("--json"));
    };
    return std::visit(apply, calibration);
  }
  if (platt) return JudgePlatt(arguments, rows, *labels, *platt);
  JudgeTemperature(
      arguments, rows, *labels,
      arguments.Has("--load") ? std::get_if<TemperatureCalibration>(&calibration) : nullptr);
}

}  // namespace

Command CalibrateCommand() {
  std::vector<Flag> flags = RowFlags();
  flags.insert(
      flags.end(),
      {
          {"--labels", "FILE",
           "Text or .npy with the token observed after each row, or its class; -100 skips a row"},
          {"--label", "COLUMN",
           "Takes the labels from this column of ROWS, by name or number from 1"},
          {"--columns", "COLUMN,...",
           "With --label, the columns of the scores; by default, all others"},
          {"--ignore", "COLUMN,...", "With --label, columns that are no scores, such as an id"},
          {"--platt", "",
           "Fits a slope and a bias to log-odds: a row is one, or the logits of no and yes"},
          {"--yes", "ID,ID,...",
           "With --no, takes the log-odds of these tokens from full rows, for --platt"},
          {"--no", "ID,ID,...", "The tokens that --yes is weighed against"},
          PositiveFlag(),
          {"--save", "FILE", "Writes the fit, for --load"},
          {"--load", "FILE",
           "Judges a saved fit on --labels, or without them prints its probabilities"},
          {"--json", "", "Prints JSON"},
      });
  return {
      .name = "calibrate",
      .summary = "Finds the temperature that best fits the observed tokens or labels",
      .examples =
          "kbt calibrate rows.npy --labels tokens.txt\n"
          "kbt calibrate judged.csv --platt --label verdict\n"
          "kbt calibrate rows.npy --yes 3763,3363 --no 645,1400 --labels answers.txt --save "
          "fit.json\n"
          "kbt calibrate new_rows.npy --load fit.json",
      .flags = flags,
      .run = RunCalibrate,
  };
}

}  // namespace kbt::cli
