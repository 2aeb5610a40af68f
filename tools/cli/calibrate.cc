// kbt calibrate: the temperature, or the Platt scaling, that best fits what really happened.

#include "absl/strings/str_format.h"
#include "sampler/internal/base/status.h"
#include "sampler/two_token/calibration.h"
#include "sampler/two_token/yes_no.h"
#include "tools/cli/command.h"
#include "tools/cli/inputs.h"
#include "tools/cli/io/classes.h"
#include "tools/cli/terminal.h"

namespace kbt::cli {
namespace {

using internal::Refuse;
using internal::Within;

absl::Status Report(const Arguments& arguments, Json result, std::string_view headline,
                    const Quality& before, const Quality& after) {
  if (arguments.Has("--json")) {
    result.update({{"loss_before", before.loss},
                   {"loss_after", after.loss},
                   {"calibration_error_before", before.calibration_error},
                   {"calibration_error_after", after.calibration_error}});
    return PrintJson(result);
  }
  return Print(absl::StrFormat("%s\n\n%-18s %9s %9s\n%-18s %9.4f %9.4f\n%-18s %9.4f %9.4f",
                               headline, "", "before", "after", "loss, in nats", before.loss,
                               after.loss, "calibration error", before.calibration_error,
                               after.calibration_error));
}

absl::StatusOr<io::Classes> LoadClasses(const Arguments& arguments, const io::Rows& rows,
                                        const std::string& labels) {
  KBT_ASSIGN_OR_RETURN(io::Classes classes,
                       Within(io::ParseClasses(labels, rows.size()), "--labels"));
  KBT_RETURN_IF_ERROR(ChoosePositive(arguments, classes));
  return classes;
}

// Token ids, or for rows of two logits any two classes.
absl::StatusOr<std::vector<Token>> LoadObserved(const Arguments& arguments, const io::Rows& rows,
                                                const std::string& labels) {
  absl::StatusOr<std::vector<Token>> ids = Within(io::ParseIds(labels), "--labels");
  if (rows.columns() != 2 || (ids.ok() && !arguments.Has("--positive"))) return ids;
  KBT_ASSIGN_OR_RETURN(const io::Classes classes, LoadClasses(arguments, rows, labels));
  return std::vector<Token>(classes.labels.begin(), classes.labels.end());
}

absl::Status FitTemperature(const Arguments& arguments, io::Rows& rows, const std::string& labels) {
  if (rows.columns() == 1) return Refuse("each row has one number; for log-odds, add --platt");
  KBT_ASSIGN_OR_RETURN(const std::vector<Token> observed, LoadObserved(arguments, rows, labels));
  KBT_ASSIGN_OR_RETURN(const std::vector<std::vector<float>> all, rows.ReadAll());
  KBT_ASSIGN_OR_RETURN(const TemperatureCalibration best,
                       CalibrateTemperature(std::vector<Logits>(all.begin(), all.end()), observed));
  return Report(
      arguments, {{"temperature", best.temperature}, {"rows", all.size()}},
      absl::StrFormat("T = %.5g fits the %d observed tokens best.", best.temperature, all.size()),
      best.before, best.after);
}

absl::StatusOr<std::vector<double>> LoadLogOdds(const Arguments& arguments, io::Rows& rows) {
  KBT_ASSIGN_OR_RETURN(const auto yes, LoadIds(arguments, "--yes"));
  KBT_ASSIGN_OR_RETURN(const auto no, LoadIds(arguments, "--no"));
  if (yes.has_value() != no.has_value()) return Refuse("--yes and --no go together");
  std::vector<double> log_odds;
  KBT_RETURN_IF_ERROR(rows.ForEach([&](size_t, Logits row) -> absl::Status {
    if (!yes && row.size() > 2)
      return Refuse("it has ", row.size(),
                    " numbers; put one log-odds on each line, or name tokens with --yes and --no");
    YesNo score = {.log_odds = row[0]};
    if (yes || row.size() == 2) {
      KBT_ASSIGN_OR_RETURN(
          score, ScoreYesNo(row, yes.value_or(std::vector{1}), no.value_or(std::vector{0})));
    }
    log_odds.push_back(score.log_odds);
    return std::isfinite(score.log_odds) ? absl::OkStatus()
                                         : Refuse("its log-odds are ", score.log_odds);
  }));
  return log_odds;
}

absl::Status FitPlatt(const Arguments& arguments, io::Rows& rows, const std::string& labels) {
  KBT_ASSIGN_OR_RETURN(const io::Classes classes, LoadClasses(arguments, rows, labels));
  KBT_ASSIGN_OR_RETURN(const std::vector<double> log_odds, LoadLogOdds(arguments, rows));
  KBT_ASSIGN_OR_RETURN(const PlattScaling best,
                       Within(CalibrateLogOdds(log_odds, classes.labels), "with ",
                              io::Quote(classes.names[1]), " as --positive"));
  return Report(
      arguments,
      {{"temperature", 1 / best.slope},
       {"slope", best.slope},
       {"bias", best.bias},
       {"classes", classes.names},
       {"rows", log_odds.size()}},
      absl::StrFormat("The log-odds of %s are best taken as %.5g * log-odds %c %.5g, so T = %.5g.",
                      Printable(classes.names[1]), best.slope, best.bias < 0 ? '-' : '+',
                      std::abs(best.bias), 1 / best.slope),
      best.before, best.after);
}

absl::Status RunCalibrate(const Arguments& arguments) {
  KBT_ASSIGN_OR_RETURN(const std::string path, arguments.Required("--labels"));
  KBT_ASSIGN_OR_RETURN(const std::string labels, io::ReadFile(path));
  KBT_ASSIGN_OR_RETURN(io::Rows rows, LoadRows(arguments));
  const bool platt = arguments.Has("--platt") || arguments.Has("--yes") || arguments.Has("--no");
  return (platt ? FitPlatt : FitTemperature)(arguments, rows, labels);
}

}  // namespace

Command CalibrateCommand() {
  std::vector<Flag> flags = RowFlags();
  flags.insert(
      flags.end(),
      {
          {"--labels", "FILE",
           "Text with the token observed after each row; with --platt, its class"},
          {"--platt", "",
           "Fits a slope and a bias to log-odds: a row is one, or the logits of no and yes"},
          {"--yes", "ID,ID,...",
           "With --no, takes the log-odds of these tokens from full rows, for --platt"},
          {"--no", "ID,ID,...", "The tokens that --yes is weighed against"},
          PositiveFlag(),
          {"--json", "", "Prints JSON"},
      });
  return {
      .name = "calibrate",
      .summary = "Finds the temperature that best fits the observed tokens or labels",
      .examples =
          "kbt calibrate rows.npy --labels tokens.txt\n"
          "kbt calibrate rows.npy --yes 3763,3363 --no 645,1400 --labels answers.txt",
      .flags = flags,
      .run = RunCalibrate,
  };
}

}  // namespace kbt::cli
