#include "tools/cli/inputs.h"

#include <algorithm>
#include <cmath>
#include <filesystem>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "sampler/dialects/flags.h"
#include "sampler/internal/base/json.h"
#include "sampler/internal/rules/row_checks.h"
#include "sampler/simd.h"
#include "sampler/two_token/internal/as_given.h"
#include "tools/cli/io/files.h"
#include "tools/cli/terminal.h"

namespace kbt::cli {
namespace {

using internal::DescribeOptions;
using internal::OptionInfo;

std::string FlagFor(const OptionInfo& option) {
  return "--" + absl::StrReplaceAll(option.name, {{"_", "-"}});
}

// A flag's value is JSON, or names a file of it. `source` is set to what an error should name.
std::string LoadJson(const Arguments& arguments, std::string_view flag, std::string& source) {
  const std::string value = arguments.Text(flag).value_or("{}");
  const bool is_json = absl::StripLeadingAsciiWhitespace(value).starts_with('{');
  source = is_json ? flag : value;
  // It may be a key, or JSON that has lost its braces, so it is not shown.
  if (std::error_code unused; !is_json && value != "-" && !std::filesystem::exists(value, unused) &&
                              !value.ends_with(".json")) {
    Throw(flag, " is neither a JSON object nor the name of a file");
  }
  return is_json ? value : Take(io::ReadFile(value, kMaxJsonBytes));
}

Options LoadOptions(const Arguments& arguments, const Vocabulary* vocabulary) {
  const Dialect dialect = Take(DialectNamed(arguments.Text("--dialect").value_or("kbt")));
  std::string source;
  const std::string defaults = LoadJson(arguments, "--defaults", source);
  if (defaults.empty()) Throw(source, " is empty");
  const std::string json = LoadJson(arguments, "--options", source);
  Reading reading;
  if (dialect == Dialect::kKbt &&
      !arguments.Has("--defaults")) {  // The user's own, and no request.
    reading.options = Take(Within(ReadOptions(json, dialect, vocabulary), source));
  } else {
    reading = Take(Within(ReadRequest(json, dialect, vocabulary, defaults), source,
                          arguments.Has("--defaults") ? " with --defaults" : ""));
  }
  if (!reading.passed_over.empty())
    Tell("note", "passed over: " + absl::StrJoin(reading.passed_over, ", "));
  Options options = std::move(reading.options);
  for (const OptionInfo& option : DescribeOptions()) {
    // This one reached these dialects through the vocabulary, and joined their stop ids there.
    const bool joins = dialect == Dialect::kVllm || dialect == Dialect::kSglang;
    if (option.name == "eos_token_ids" && joins && options.min_new_tokens > 0) continue;
    if (const auto text = arguments.Text(FlagFor(option))) {
      Take(internal::SetOption(options, option.name, *text));
    }
  }
  internal::FitToVocabulary(*vocabulary, options);
  Take(Validate(options));
  return options;
}

// xgrammar holds the words as signed, so take either.
std::optional<std::vector<uint32_t>> LoadMask(const Arguments& arguments) {
  const std::optional<std::string> text = arguments.Text("--mask");
  if (!text) return std::nullopt;
  std::vector<uint32_t> words;
  for (const std::string_view item :
       absl::StrSplit(*text, absl::ByAnyChar("[], \n"), absl::SkipEmpty())) {
    int64_t word = 0;
    const bool parsed =
        item.starts_with("0x") ? absl::SimpleHexAtoi(item, &word) : absl::SimpleAtoi(item, &word);
    if (!parsed || word < INT32_MIN || word > UINT32_MAX) {
      Throw("--mask: ", io::Quote(item), " is not a 32-bit word");
    }
    words.push_back(static_cast<uint32_t>(word));
  }
  return words;
}

// Ids come first, so that a file named 12 does not change what --prompt 12 means.
std::vector<Token> LoadHistory(const Arguments& arguments, std::string_view flag) try {
  return LoadIds(arguments, flag).value_or(std::vector<Token>());
} catch (const internal::Failure& failure) {
  if (std::error_code unused; !std::filesystem::exists(arguments.Text(flag).value_or(""), unused))
    Throw(failure.status.message(), ", and no file has that name");
  return LoadTokens(arguments, flag);
}

}  // namespace

std::optional<std::vector<Token>> LoadIds(const Arguments& arguments, std::string_view flag) {
  const std::optional<std::string> text = arguments.Text(flag);
  if (!text) return std::nullopt;
  if (text->find_first_not_of("[] ") == text->npos) return std::vector<Token>();
  const bool has_digits = std::ranges::any_of(*text, absl::ascii_isdigit);
  const auto letters = static_cast<size_t>(std::ranges::count_if(*text, absl::ascii_isalpha));
  if (!has_digits || (!absl::StrContains(*text, '[') && 2 * letters > text->size())) {
    Throw(flag, " takes token ids, such as 464,3290, and not text; got ", io::Quote(*text));
  }
  // In brackets, no line of it can pass for a header.
  const std::string list = absl::StrContains(*text, '[') ? *text : absl::StrCat("[", *text, "]");
  const io::Table table = Take(Within(io::Table::Parse(list), flag));
  return Take(Within(io::IdsOf(io::LabelsOf(table)), flag));
}

std::vector<Token> LoadTokens(const Arguments& arguments, std::string_view flag) {
  const std::string value = arguments.Required(flag);
  if (flag != "TOKENS" && value != "-" &&
      value.find_first_not_of("0123456789-, []\n") == value.npos) {
    auto ids = LoadIds(arguments, flag);
    return std::move(ids).value_or(std::vector<Token>());
  }
  const io::Table table = Take(Within(io::Table::FromFile(value), "the token ids"));
  if (table.rows() > 1 && table.columns() > 1) {
    Throw(value, " has ", table.rows(), " rows of ", table.columns(),
          " numbers; give one text's ids, as one row or one column");
  }
  for (const std::string& note : io::NotesOn(table)) Tell("note", note);
  return Take(Within(io::IdsOf(io::LabelsOf(table)), "token ids in ", value));
}

io::Table LoadTable(const Arguments& arguments, std::string_view flag,
                    std::optional<size_t> labels) {
  io::Table table = Take(io::Table::FromFile(arguments.Required(flag), labels));
  for (const std::string& note : table.notes()) Tell("note", note);
  return table;
}

size_t FindColumn(const io::Table& table, std::string_view flag, std::string_view name) {
  size_t number = 0;
  if (!absl::SimpleAtoi(name, &number)) return Take(table.ColumnNamed(name));
  if (number >= 1 && number <= table.columns()) return number - 1;
  Throw(flag, " is ", number, ", but the columns are 1 to ", table.columns());
}

Flag ColumnsFlag() {
  return {"--columns", "COLUMN,...", "The features, by name or by number from 1"};
}
Flag IgnoreFlag() {
  return {"--ignore", "COLUMN,...", "Columns that are no features, such as an id"};
}

std::vector<size_t> LoadColumns(const Arguments& arguments, const io::Table& table) {
  const auto listed = [&](const char* flag) {
    std::vector<size_t> columns;
    const std::string names = arguments.Text(flag).value_or("");
    for (const std::string_view name : absl::StrSplit(names, ',', absl::SkipWhitespace())) {
      const size_t column = FindColumn(table, flag, absl::StripAsciiWhitespace(name));
      if (std::ranges::count(columns, column) > 0)
        Throw(flag, " has column ", column + 1, " twice");
      columns.push_back(column);
    }
    return columns;
  };
  std::vector<size_t> columns = listed("--columns");
  const std::vector<size_t> ignored = listed("--ignore");
  for (size_t i = 0; !arguments.Has("--columns") && i < table.columns(); ++i) columns.push_back(i);
  for (const size_t column : ignored) std::erase(columns, column);
  return columns;
}

Flag PositiveFlag() { return {"--positive", "LABEL", "The class whose probability is modelled"}; }

void ChoosePositive(const Arguments& arguments, io::Classes& classes) {
  const std::optional<std::string> name = arguments.Text("--positive");
  if (name) Take(Within(classes.MakePositive(*name), "--positive"));
}

std::vector<Flag> RowFlags() {
  return {
      {"ROWS", "FILE", "A .npy file, a text file with a row a line, or - for standard input"},
      {"--logits", "Z,Z,...", "One row, in place of ROWS"},
      {"--simd", "TARGET", "Runs on a lower instruction set; --version lists them"},
  };
}

io::Rows LoadRows(const Arguments& arguments) {
  if (const auto target = arguments.Text("--simd")) Take(SetSimdTarget(*target));
  const std::optional<std::string> path = arguments.Text("ROWS");
  const std::optional<std::string> text = arguments.Text("--logits");
  if (path && text) Throw("give ROWS or --logits, not both; ROWS is ", io::Quote(*path));
  if (!path && !text) Throw("give ROWS, or a row with --logits; see --help");
  io::Rows rows = Take(text ? io::Rows::FromText(*text, "--logits") : io::Rows::FromFile(*path));
  for (const std::string& note : rows.notes()) Tell("note", note);
  constexpr size_t kLogitsWorthAWait = size_t{1} << 26;
  if (rows.size() >= kLogitsWorthAWait / rows.columns()) rows.Watch(ShowProgress);
  return rows;
}

void WarnOfProbabilities(Logits row) {
  if (!internal::LooksLikeProbabilities(row)) return;
  Tell("note",
       "these look like probabilities, but are read as logits; if they are, give their logs");
}

std::optional<std::string> LoadWatermarkKey(const Arguments& arguments) {
  std::string source;
  const std::string json = LoadJson(arguments, "--options", source);
  const auto is_key = [](const std::string& name) { return name == "watermark_key"; };
  const internal::Document only_key = Take(Within(internal::ParseObject(json, {is_key}), source));
  const Options options = Take(Within(ReadOptions(only_key.root.dump()), source));
  return arguments.Has("--watermark-key") ? arguments.Text("--watermark-key")
                                          : options.watermark_key;
}

std::string Settings::Label(Token id) const {
  if (id >= std::ssize(vocabulary.texts) || vocabulary.texts[id].empty()) return "";
  return absl::StrCat("\"", Printable(absl::StrReplaceAll(vocabulary.texts[id], {{"\\", "\\\\"}})),
                      "\"");
}

std::vector<Flag> SettingFlags() {
  std::vector<Flag> flags = {
      {"--options", "JSON|FILE", "Settings as JSON; flags override them"},
      {"--defaults", "JSON|FILE", "The keys that --options lacks, such as a model's own settings"},
      {"--dialect", "NAME", "Of --options and --defaults: " + absl::StrJoin(DialectNames(), ", ")},
      {"--vocab", "FILE", "A tokenizer.json or vocab.json, for the text of tokens"},
  };
  for (const OptionInfo& option : DescribeOptions()) {
    const std::string help = absl::StrCat(
        option.help, option.default_value.empty() ? "" : " Default: ", option.default_value);
    flags.push_back({FlagFor(option), std::string(option.form), help, "Settings"});
  }
  return flags;
}

Settings LoadSettings(const Arguments& arguments) {
  Settings settings;
  Vocabulary& vocabulary = settings.vocabulary;
  if (const auto path = arguments.Text("--vocab")) {
    const std::string json = Take(io::ReadFile(*path));
    vocabulary = Take(Within(ReadVocabulary(json), *path));
  }
  const auto ends = LoadIds(arguments, "--eos-token-ids");
  if (ends) vocabulary.end_of_generation = *ends;
  settings.options = LoadOptions(arguments, &vocabulary);
  const auto gaps = std::ranges::count(vocabulary.texts, "");
  if (gaps > 0 && settings.options.dry_multiplier > 0) {
    Tell("note", absl::StrCat("--vocab has no text for ", gaps,
                              " ids, so none of them is a DRY breaker by its text"));
  }
  return settings;
}

void Job::ForEachRow(const std::function<void(size_t, Logits)>& visit) {
  Take(rows.ForEach([&](size_t i, Logits row) {
    if (i == 0) WarnOfProbabilities(row);
    return visit(i, ids ? Logits::ShortList(*ids, row) : row);
  }));
}

void Job::TellSeed(bool draws) const {
  const Options& o = settings.options;
  const bool greedy = o.temperature == 0 && o.dynatemp_range == 0;
  if (o.seed || (o.xtc_probability == 0 && (!draws || greedy))) return;
  Tell("note", absl::StrCat("to repeat this run, add --seed ", sampler.seed()));
}

std::vector<Flag> JobFlags(std::vector<Flag> own) {
  const std::vector<Flag> step = {
      {"--prompt", "FILE|ID,ID,...", "The history before the first row"},
      {"--output", "FILE|ID,ID,...", "Tokens already generated after the prompt"},
      {"--ids", "ID,ID,...", "Reads each row as a short list: the logits of these tokens"},
      {"--mask", "WORD,...", "A grammar's bitmask, as 32-bit words: 0x5 allows tokens 0 and 2"},
      {"--json", "", "Prints a JSON object a line"},
  };
  for (const std::vector<Flag>& more : {RowFlags(), step, SettingFlags()})
    own.insert(own.end(), more.begin(), more.end());
  return own;
}

Job LoadJob(const Arguments& arguments) {
  Settings settings = LoadSettings(arguments);
  Sampler sampler = Take(Sampler::Create(settings.options));
  const auto prompt = LoadHistory(arguments, "--prompt");
  Take(sampler.SetPrompt(prompt));
  const auto output = LoadHistory(arguments, "--output");
  for (const Token id : output) Take(Within(sampler.Push(id), "--output"));
  auto ids = LoadIds(arguments, "--ids");
  auto mask = LoadMask(arguments);
  io::Rows rows = LoadRows(arguments);
  if (rows.columns() == 1 && rows.size() > 1 && !ids) {
    Throw("ROWS is one column, which would be ", rows.size(),
          " steps with one token each; put a row of logits on one line");
  }
  const size_t columns =
      ids && !ids->empty() ? std::max(0, std::ranges::max(*ids)) + size_t{1} : rows.columns();
  // No one writes ids in hex.
  if (mask && internal::LooksLikeIds(*mask, columns) &&
      !absl::StrContains(arguments.Required("--mask"), "0x")) {
    Throw(
        "--mask looks like token ids; give those to --allowed-token-ids, or write a bitmask in "
        "hex");
  }
  return Job{std::move(settings), std::move(sampler), std::move(rows), std::move(ids),
             std::move(mask)};
}

}  // namespace kbt::cli
