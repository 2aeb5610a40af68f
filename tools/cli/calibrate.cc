// kbt calibrate: the temperature, or the Platt scaling, that best fits what really happened.

#include "absl/strings/str_format.h"
#include "sampler/internal/base/status.h"
#include "sampler/two_token/calibration.h"
#include "sampler/two_token/yes_no.h"
#include "tools/cli/command.h"
#include "tools/cli/inputs.h"
#include "tools/cli/io/labels.h"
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

bool IsIgnored(const io::Label& label) { return io::ParseNumber(label.text) == kIgnoredLabel; }

// A class, 0 or 1, or kIgnoredLabel for each row.
struct Observed {
  std::array<std::string, 2> names;
  std::vector<Token> labels;
};

absl::StatusOr<Observed> ToClasses(const Arguments& arguments, const io::Labels& labels) {
  std::vector<io::Label> kept = labels.all;
  absl::StatusOr<io::Classes> classes = io::Classify(kept);  // -100 may be one of only two.
  const bool skips = !classes.ok() && std::erase_if(kept, IsIgnored) > 0;
  if (skips) classes = io::Classify(kept);
  KBT_RETURN_IF_ERROR(Within(classes.status(), "--labels"));
  KBT_RETURN_IF_ERROR(ChoosePositive(arguments, *classes));
  Observed observed = {classes->names, {}};
  auto next = classes->labels.begin();
  for (const io::Label& label : labels.all)
    observed.labels.push_back(skips && IsIgnored(label) ? kIgnoredLabel : *next++);
  return observed;
}

// Token ids, or for rows of two logits any two classes.
absl::StatusOr<std::vector<Token>> ToTokens(const Arguments& arguments, const io::Rows& rows,
                                            const io::Labels& labels) {
  absl::StatusOr<std::vector<Token>> ids = Within(labels.AsIds(), "--labels");
  const auto is_negative = [](Token id) { return id < 0 && id != kIgnoredLabel; };
  if (rows.columns() != 2 ||
      (ids.ok() && std::ranges::none_of(*ids, is_negative) && !arguments.Has("--positive"))) {
    return ids;
  }
  KBT_ASSIGN_OR_RETURN(Observed observed, ToClasses(arguments, labels));
  return std::move(observed.labels);
}

void TellSkipped(size_t count) {
  if (count > 0)
    Tell("note",
         absl::StrCat("skipped ", count, count == 1 ? " row" : " rows", " whose label is -100"));
}

absl::Status FitTemperature(const Arguments& arguments, io::Rows& rows, const io::Labels& labels) {
  KBT_ASSIGN_OR_RETURN(const std::vector<Token> observed, ToTokens(arguments, rows, labels));
  KBT_ASSIGN_OR_RETURN(const std::vector<std::vector<float>> all, rows.ReadAll());
  if (LooksLikeProbabilities(all[0])) TellOfProbabilities();
  KBT_ASSIGN_OR_RETURN(const TemperatureCalibration best,
                       CalibrateTemperature(std::vector<Logits>(all.begin(), all.end()), observed));
  TellSkipped(best.skipped);
  const size_t used = all.size() - best.skipped;
  return Report(
      arguments, {{"temperature", best.temperature}, {"rows", used}, {"skipped", best.skipped}},
      absl::StrFormat("T = %.5g fits the %d observed tokens best.", best.temperature, used),
      best.before, best.after);
}

absl::StatusOr<std::vector<double>> LoadLogOdds(const Arguments& arguments, io::Rows& rows,
                                                std::span<const Token> labels) {
  KBT_ASSIGN_OR_RETURN(const auto yes, LoadIds(arguments, "--yes"));
  KBT_ASSIGN_OR_RETURN(const auto no, LoadIds(arguments, "--no"));
  if (yes.has_value() != no.has_value()) return Refuse("--yes and --no go together");
  std::vector<double> log_odds;
  KBT_RETURN_IF_ERROR(rows.ForEach([&](size_t i, Logits row) -> absl::Status {
    if (i == 0 && row.size() > 1 && LooksLikeProbabilities(row)) TellOfProbabilities();
    if (labels[i] == kIgnoredLabel) return absl::OkStatus();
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
  if (rows.columns() == 1 &&
      std::ranges::all_of(log_odds, [](double x) { return x >= 0 && x <= 1; }))
    Tell("note",
         "these look like probabilities, but are read as log-odds; if they are, give ln(p / (1 - "
         "p))");
  return log_odds;
}

absl::Status FitPlatt(const Arguments& arguments, io::Rows& rows, const io::Labels& labels) {
  KBT_ASSIGN_OR_RETURN(Observed classes, ToClasses(arguments, labels));
  KBT_ASSIGN_OR_RETURN(const std::vector<double> log_odds,
                       LoadLogOdds(arguments, rows, classes.labels));
  const size_t skipped = std::erase(classes.labels, kIgnoredLabel);
  TellSkipped(skipped);
  const std::vector<uint8_t> bits(classes.labels.begin(), classes.labels.end());
  KBT_ASSIGN_OR_RETURN(const PlattScaling best,
                       Within(CalibrateLogOdds(log_odds, bits), "with ",
                              io::Quote(classes.names[1]), " as --positive"));
  return Report(
      arguments,
      {{"temperature", 1 / best.slope},
       {"slope", best.slope},
       {"bias", best.bias},
       {"classes", classes.names},
       {"rows", log_odds.size()},
       {"skipped", skipped}},
      absl::StrFormat("The log-odds of %s are best taken as %.5g * log-odds %c %.5g, so T = %.5g.",
                      Printable(classes.names[1]), best.slope, best.bias < 0 ? '-' : '+',
                      std::abs(best.bias), 1 / best.slope),
      best.before, best.after);
}

absl::Status RunCalibrate(const Arguments& arguments) {
  KBT_ASSIGN_OR_RETURN(const std::string path, arguments.Required("--labels"));
  KBT_ASSIGN_OR_RETURN(io::Rows rows, LoadRows(arguments));
  const bool platt = arguments.Has("--platt") || arguments.Has("--yes") || arguments.Has("--no");
  if (platt && !arguments.Has("--yes")) rows.StandUp();
  if (!platt && rows.columns() == 1)
    return Refuse("each row has one number; for log-odds, add --platt");
  KBT_ASSIGN_OR_RETURN(const io::Labels labels,
                       Within(io::Labels::FromFile(path, rows.size()), "--labels"));
  for (const std::string& note : labels.notes) Tell("note", note);
  return (platt ? FitPlatt : FitTemperature)(arguments, rows, labels);
}

}  // namespace

Command CalibrateCommand() {
  std::vector<Flag> flags = RowFlags();
  flags.insert(
      flags.end(),
      {
          {"--labels", "FILE",
           "Text or .npy with the token observed after each row, or its class; -100 skips a row"},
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
