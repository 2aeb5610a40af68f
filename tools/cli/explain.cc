// kbt explain: each row as an ensemble, and what the settings cut from it.

#include <algorithm>
#include <cmath>

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "sampler/study/page.h"
#include "sampler/study/study.h"
#include "tools/cli/command.h"
#include "tools/cli/explain_text.h"
#include "tools/cli/inputs.h"
#include "tools/cli/io/files.h"

namespace kbt::cli {
namespace {

constexpr size_t kMostPageRows = 256;
constexpr size_t kMostPageRungs = 100;

std::vector<double> LoadNumbers(const Arguments& arguments, std::string_view flag) {
  std::vector<double> numbers;
  const std::string text = arguments.Required(flag);
  for (const std::string_view item : absl::StrSplit(text, ',')) {
    if (!absl::SimpleAtod(item, &numbers.emplace_back()))
      Throw(flag, ": ", io::Quote(item), " is not a number");
  }
  return numbers;
}

std::vector<double> LoadTemperatures(const Arguments& arguments) {
  if (!arguments.Has("--temperatures")) return {};
  std::vector<double> temperatures = LoadNumbers(arguments, "--temperatures");
  for (const double t : temperatures) Take(Within(Validate({.temperature = t}), "--temperatures"));
  return temperatures;
}

size_t LoadRungs(const Arguments& arguments) {
  const bool has_page = arguments.Has("--html");
  const uint64_t rungs = arguments.Count("--top", has_page ? 16 : 10);
  if (rungs == 0) Throw("--top must be at least 1");
  if (has_page && rungs > kMostPageRungs)
    Throw("a page holds at most ", kMostPageRungs, " top tokens");
  return rungs;
}

Json ToJson(const std::vector<RowState>& states) {
  Json list = Json::array();
  for (const RowState& state : states) list.push_back(state.ToJson());
  return list;
}

void PrintAsJson(const Portrait& portrait, const std::vector<double>& temperatures) {
  Json object = portrait.ToJson();
  const auto own = Take(portrait.StatesAt({&portrait.step.temperature, 1}));
  object.update(own[0].ToJson());
  const auto others = Take(portrait.StatesAt(temperatures));
  object["states"] = ToJson(others);
  PrintJson(object);
}

// The page does not have the row, so it gets a state for each stop of its slider.
Json ForPage(const Portrait& portrait, std::vector<double> stops) {
  constexpr int kStops = 120;
  const double first = stops.empty() ? portrait.step.temperature : stops.front();
  const double usual = portrait.unit ? first : 1;
  const double middle = portrait.melting_point.value_or(usual);
  const double low = std::min(usual, middle) / 10;
  const double high = std::max(usual * 5, middle * 4);
  const double start = std::clamp(first, low / 100, high * 100);
  std::erase(stops, 0.0);  // The axis is logarithmic.
  for (int i = 0; i <= kStops; ++i) stops.push_back(low * std::pow(high / low, 1.0 * i / kStops));
  stops.insert(stops.end(), {start, middle});
  std::ranges::sort(stops);
  stops.erase(std::unique(stops.begin(), stops.end()), stops.end());

  Json object = portrait.ToJson();
  const auto states = Take(portrait.StatesAt(stops));
  object["states"] = ToJson(states);
  object["has_tail"] = portrait.TailTakesOver();
  object["start"] = std::ranges::find(stops, start) - stops.begin();
  return object;
}

void WriteExplainPage(const std::string& path, Json rows) {
  constexpr std::string_view kBody =
#include "tools/cli/pages/explain.html.inc"
      ;
  Json data = {{"rows", std::move(rows)}};
  for (const Quantity& q : kQuantities)
    data["quantities"].push_back({{"key", q.key}, {"name", q.name}, {"meaning", q.meaning}});
  Take(io::WriteFile(path, study::RenderPage("kbt explain", kBody, data)));
}

std::string NameOf(const Options& options) {
  Json fields = Json::parse(kbt::ToJson(options));
  for (const char* key : {"version", "watermark_fingerprint", "host_policy"}) fields.erase(key);
  std::string name;
  for (const auto& [key, value] : fields.items())
    absl::StrAppend(&name, name.empty() ? "" : ", ", key,
                    value.is_primitive() ? " " + value.dump() : "");
  return name.empty() ? "no settings" : name;
}

// The rows are the steps of one text, so the history grows.
void ExplainText(const Arguments& arguments) {
  for (const char* flag : {"--row", "--top", "--temperatures"}) {
    if (arguments.Has(flag)) Throw(flag, " is for single rows, and does not go with --tokens");
  }
  const std::vector<Token> tokens = LoadTokens(arguments, "--tokens");
  Job job = LoadJob(arguments);
  if (tokens.size() != job.rows.size())
    Throw("there are ", job.rows.size(), " rows but ", tokens.size(), " tokens");
  const std::optional<std::string> page = arguments.Text("--html");

  const std::vector<std::string>& texts = job.settings.vocabulary.texts;
  const auto text_of = [&](Token id) {
    return static_cast<size_t>(id) < texts.size() ? texts[id] : "";
  };
  const auto piece = [&](Token id) {
    return text_of(id).empty() ? absl::StrCat(" #", id) : text_of(id);
  };
  std::string prompt;
  for (const auto part : {job.sampler.prompt(), job.sampler.output()}) {
    for (const Token id : part) prompt += piece(id);
  }
  study::Study text({NameOf(job.settings.options)}, {prompt}, page.has_value());
  Take(text.CheckSteps(tokens.size()));
  job.ForEachRow([&](size_t i, Logits row) {
    Take(text.AddStep(0, 0, job.sampler, row, job.mask, tokens[i], piece(tokens[i])));
    Scores unread;
    Take(job.sampler.Follow(row, tokens[i], Scale::kFinal, unread, {.mask = job.mask}));
  });
  job.TellSeed(/*draws=*/false);
  if (page) Take(io::WriteFile(*page, text.Page("", "", text_of)));
  const Json report = text.Report();
  arguments.Has("--json") ? PrintJson(report) : Print(DescribeText(report));
}

// A physical system has no sampling settings, so its flags are few.
void ExplainLevels(const Arguments& arguments) {
  if (!arguments.Has("--energies"))
    Throw("--unit and --kelvin need --energies, in place of logits");
  const std::vector<double> energies = LoadNumbers(arguments, "--energies");
  for (const Flag& flag : ExplainCommand().flags) {
    constexpr std::string_view kOwn[] = {"--energies", "--unit", "--kelvin",
                                         "--top",      "--html", "--json"};
    if (std::ranges::count(kOwn, flag.name) == 0 && arguments.Has(flag.name))
      Throw(flag.name, " does not go with --energies");
  }
  const std::string name = arguments.Required("--unit");
  const EnergyUnit unit = Take(Within(EnergyUnitNamed(name), "--unit is ", io::Quote(name)));
  Levels levels;
  std::vector<double> temperatures;
  for (const double kelvin : LoadNumbers(arguments, "--kelvin")) {
    levels = Take(FromEnergies(energies, unit, kelvin));
    temperatures.push_back(levels.temperature);
  }
  const auto portray = [&](const Sampler& sampler) {
    return Take(Portrait::Of(sampler, levels.logits, std::nullopt, LoadRungs(arguments)));
  };
  const Sampler first = Take(Sampler::Create({.temperature = temperatures[0]}));
  const Sampler hottest = Take(Sampler::Create({.temperature = 1e100}));
  Portrait portrait = portray(first);
  const Portrait whole = portray(hottest);  // A cold row's highest levels can pass for masks.
  portrait.ladder = whole.ladder;
  portrait.live_tokens = whole.live_tokens;
  portrait.unit = unit;
  if (const auto page = arguments.Text("--html"))
    WriteExplainPage(*page, Json::array({ForPage(portrait, temperatures)}));
  if (arguments.Has("--json")) return PrintAsJson(portrait, temperatures);
  Print(DescribeRow(portrait, Take(portrait.StatesAt(temperatures))));
}

void RunExplain(const Arguments& arguments) {
  if (arguments.Has("--energies") || arguments.Has("--unit") || arguments.Has("--kelvin"))
    return ExplainLevels(arguments);
  if (arguments.Has("--tokens")) return ExplainText(arguments);
  const std::optional<std::string> page = arguments.Text("--html");
  const size_t rungs = LoadRungs(arguments);
  const uint64_t chosen = arguments.Count("--row", 0);
  const std::vector<double> temperatures = LoadTemperatures(arguments);
  Job job = LoadJob(arguments);
  if (chosen >= job.rows.size())
    Throw("--row is ", chosen, ", but the rows are 0 to ", job.rows.size() - 1);
  const size_t count = arguments.Has("--row") ? 1 : job.rows.size();
  if (page && count > kMostPageRows)
    Throw("a page holds at most ", kMostPageRows, " rows; pick a row with --row");

  const bool as_json = arguments.Has("--json");
  Summary summary;
  bool has_advised = false;
  Json page_rows = Json::array();
  job.ForEachRow([&](size_t row, Logits logits) {
    if (count == 1 && row != chosen) return;
    Portrait portrait = Take(Portrait::Of(job.sampler, logits, job.mask, rungs));
    portrait.row = row;
    for (Portrait::Rung& rung : portrait.ladder) rung.label = job.settings.Label(rung.id);
    if (!portrait.step.note.empty() && !std::exchange(has_advised, true))
      Tell("note", portrait.step.note);
    if (page) page_rows.emplace_back() = ForPage(portrait, temperatures);
    if (as_json) return PrintAsJson(portrait, temperatures);
    const auto states = Take(portrait.StatesAt(
        temperatures.empty() ? std::vector{portrait.step.temperature} : temperatures));
    Print(count == 1 ? DescribeRow(portrait, states) : summary.Add(portrait, states));
  });
  if (count > 1 && !as_json) Print(summary.Finish());
  job.TellSeed(/*draws=*/false);
  if (page) WriteExplainPage(*page, std::move(page_rows));
}

}  // namespace

Command ExplainCommand() {
  return {
      .name = "explain",
      .summary = "Shows what temperature does to each row, and what each stage cuts",
      .examples =
          "kbt explain --logits 3,1,0.2 --temperatures 0.3,1,1.7\n"
          "kbt explain --energies 0,6 --unit kJ/mol --kelvin 298\n"
          "kbt explain rows.npy --row 5 --top-p 0.9 --vocab tokenizer.json --html row.html",
      .flags = JobFlags({
          {"--temperatures", "T,T,...", "Sets these side by side"},
          {"--energies", "E,E,...", "The levels of a physical system, in place of ROWS"},
          {"--unit", "eV|J|kJ/mol", "The unit of --energies"},
          {"--kelvin", "T,T,...", "The temperatures of --energies"},
          {"--row", "N", "Explains this row alone; several rows get a summary"},
          {"--top", "N", "The number of tokens on the ladder"},
          {"--tokens", "FILE|ID,ID,...",
           "The token drawn from each row, to study them as one text"},
          {"--html", "FILE", "Also writes a page with a temperature slider"},
      }),
      .run = RunExplain,
  };
}

}  // namespace kbt::cli
