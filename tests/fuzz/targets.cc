#include "tests/fuzz/targets.h"

#include <algorithm>
#include <cstdio>
#include <string>
#include <vector>

#include "absl/strings/ascii.h"
#include "nlohmann/json.hpp"
#include "sampler/dialects.h"
#include "sampler/internal/rules/option_table.h"
#include "sampler/internal/rules/policy.h"
#include "sampler/saved.h"
#include "sampler/two_token/calibration.h"
#include "sampler/two_token/logistic.h"
#include "tests/reference/reference.h"
#include "tools/cli/io/rows.h"

namespace kbt::fuzz {
namespace {

const std::vector<float> kRow = {3, 1, 0.2f, -1, 3, 0, 2.5f, -8, 1, 1, -0.0f, 7e-3f};

// A draw fails only where the reference does, and for the same cause.
void RequireEqual(const absl::StatusOr<Token>& token,
                  const absl::StatusOr<internal::Reference::Drawn>& wanted) {
  Require(token.status().code() == wanted.status().code(), "the outcome is the reference's");
  Require(!token.ok() || *token == wanted->token, "the token is the reference's");
}

absl::Status Draws(Logits row) {
  const absl::StatusOr<Token> token = Sampler::Create({.seed = 1})->Sample(row);
  RequireEqual(token, internal::Reference({.seed = 1}).Sample(row));
  return token.status();
}

// Whether kRow has a logit for every id that the options edit. If not, it must refuse the row.
bool FitsTheRow(Sampler& sampler) {
  const Options& options = sampler.options();
  const bool fits =
      internal::HighestId(options) < std::ssize(kRow) && options.vocab_size <= std::ssize(kRow);
  Require(fits || sampler.Peek(kRow).status().code() == kBadArgument, "a short row is refused");
  return fits;
}

bool Npy(std::string_view bytes) {
  std::string copy(bytes);
  io::File file(fmemopen(copy.data(), copy.size(), "rb"),
                [](std::FILE* f) { return std::fclose(f); });
  absl::StatusOr<io::NpyReader> reader = io::NpyReader::Open(std::move(file));
  bool drew = false;
  for (uint64_t count = 0; reader.ok(); ++count) {
    const absl::StatusOr<std::optional<Logits>> next = reader->Next();
    if (!next.ok()) break;
    const std::optional<Logits>& row = *next;
    Require(row.has_value() == (count < reader->rows()), "there are as many rows as claimed");
    if (!row) return drew;
    drew |= Draws(*row).ok();
  }
  return false;
}

bool TextRows(std::string_view bytes) {
  if (const auto table = io::Table::Parse(std::string(bytes)); table.ok())
    io::IdsOf(io::LabelsOf(*table)).IgnoreError();
  absl::StatusOr<io::Rows> rows = io::Rows::FromText(std::string(bytes), "text");
  bool all_drawn = true;
  const auto draw = [&](size_t, Logits row) {
    Require(row.size() == rows->columns(), "rows have one length");
    all_drawn &= Draws(row).ok();
  };
  return rows.ok() && rows->ForEach(draw).ok() && all_drawn;
}

bool Table(std::string_view bytes) {
  const absl::StatusOr<io::Table> labels = io::Table::Parse(std::string(bytes), 4);
  Require(!labels.ok() || io::LabelsOf(*labels).size() == 4, "there is a label for each row");
  const absl::StatusOr<io::Table> table = io::Table::Parse(std::string(bytes));
  if (!table.ok()) return false;
  Require(table->header().empty() || table->header().size() == table->columns(),
          "each column has a name, or none has");
  const auto features = table->Matrix({0});
  const auto classes = io::Classify(io::LabelsOf(*table, table->columns() - 1));
  if (!features.ok() || !classes.ok()) return false;
  const auto fit = FitLogistic(*features, classes->labels, {.max_iterations = 30});
  Require(!fit.ok() || fit->model.ToJson().ok(), "a fitted model can be saved");
  return fit.ok();
}

// The reference knows no host, so it takes the host's lists as the request's. There is none where
// both give the same list, since the rules of that merge are not the reference's.
std::optional<internal::Reference> ReferenceFor(Options o, std::span<const Token> prompt) {
  if (const internal::Policy* policy = internal::PolicyOf(o)) {
    const Options none;
    const auto take = [&](auto... lists) {
      return (... && (policy->limits.*lists == none.*lists ||
                      std::exchange(o.*lists, policy->limits.*lists) == none.*lists));
    };
    if (!take(&Options::logit_bias, &Options::sequence_bias, &Options::banned_sequences,
              &Options::banned_first_token_ids, &Options::allowed_token_ids))
      return std::nullopt;
    if (!policy->limits.banned_sequences.empty())
      o.banned_sequences_see_prompt |= policy->limits.banned_sequences_see_prompt;
  }
  return internal::Reference(o, {prompt.begin(), prompt.end()});
}

void FollowsTheReference(Options options) {
  options.seed = options.seed.value_or(1);
  const std::vector<Token> prompt = {0, 1, -200, 0, 1};
  Sampler sampler = Sampler::Create(options).value();
  Require(sampler.SetPrompt(prompt).ok(), "the prompt is taken");
  if (!FitsTheRow(sampler)) return;
  std::optional<internal::Reference> reference = ReferenceFor(options, prompt);
  for (int step = 0; reference && step < 3; ++step)
    RequireEqual(sampler.Sample(kRow), reference->Sample(kRow));
}

void GoesOnAsTheReference(Sampler& sampler) {
  Options options = sampler.options();
  options.seed = sampler.seed();
  std::optional<internal::Reference> reference = ReferenceFor(options, sampler.prompt());
  if (!reference) return sampler.Sample(kRow).IgnoreError();
  for (const Token id : sampler.output()) reference->Push(id);
  const auto wanted = reference->Sample(kRow);
  const absl::StatusOr<Token> token = sampler.Sample(kRow);
  const bool is_renewed = Save(sampler).find("\"rewinds\"") != std::string::npos;
  if (options.mirostat == 0 && !options.adaptive_target && !is_renewed)
    return RequireEqual(token, wanted);
  // The reference lacks that state, which can change the token but not the outcome.
  Require(token.status().code() == wanted.status().code(), "the outcome is the reference's");
}

bool Request(std::string_view bytes) {
  const Vocabulary vocabulary = {{"a", "b", "\n", ":", "a\n", "ab"}, {3}};
  bool accepted = false;
  for (const std::string_view name : DialectNames()) {
    const absl::StatusOr<Options> options = ReadOptions(bytes, *DialectNamed(name), &vocabulary);
    if (!options.ok()) continue;
    accepted = true;
    const absl::StatusOr<Options> again = ReadOptions(ToJson(*options));
    Require(again.ok() && ToJson(*again) == ToJson(*options) &&
                (options->watermark_key || *again == *options),
            "options read back");
    FollowsTheReference(*options);
  }
  return accepted;
}

bool Saved(std::string_view bytes) {
  absl::StatusOr<Sampler> sampler = Load(bytes);
  if (!sampler.ok()) return false;
  if (const Options& o = sampler->options(); o.watermark_fingerprint && !o.watermark_key) {
    Require(!sampler->Peek(kRow).ok(), "a sampler that lacks its key refuses to draw");
    Require(!sampler->SetWatermarkKey(std::nullopt).ok(), "only the key's holder drops the mark");
  } else if (FitsTheRow(*sampler)) {
    GoesOnAsTheReference(*sampler);
  }
  absl::StatusOr<Sampler> again = Load(Save(*sampler));
  Require(again.ok() && Save(*again) == Save(*sampler), "a saved sampler reads back");
  Require(again->Rewind(again->output().size()).ok(), "the output can be rewound");
  return true;
}

bool Model(std::string_view bytes) {
  const absl::StatusOr<LogisticModel> model = LogisticModel::FromJson(bytes);
  if (!model.ok()) return false;
  const absl::StatusOr<LogisticModel> again = LogisticModel::FromJson(model->ToJson().value());
  Require(again.ok() && *again == *model, "a saved model reads back");
  const auto prediction = model->Predict(std::vector<double>(model->weights.size(), 1));
  Require(!prediction.ok() || (prediction->probability >= 0 && prediction->probability <= 1),
          "a probability is from 0 to 1");
  return true;
}

bool SavedCalibration(std::string_view bytes) {
  const absl::StatusOr<Calibration> fit = LoadCalibration(bytes);
  if (!fit.ok()) return false;
  const std::string saved = SaveCalibration(*fit).value();
  Require(SaveCalibration(LoadCalibration(saved).value()).value() == saved,
          "a calibration reads back");
  return true;
}

bool Texts(std::string_view bytes) {
  const absl::StatusOr<Vocabulary> vocabulary = ReadVocabulary(bytes);
  if (!vocabulary.ok()) return false;
  const nlohmann::json file = nlohmann::json::parse(bytes, nullptr, /*allow_exceptions=*/false);
  if (!file.is_object() || file.contains("model")) return true;
  // In a vocab.json, the last piece with an id gives its text, and every spelling keeps letters.
  std::map<size_t, std::string> pieces;
  for (const auto& [piece, id] : file.items()) pieces[id] = piece;
  Require(vocabulary->texts.size() == pieces.rbegin()->first + 1, "the highest id gives the size");
  for (const auto& [id, piece] : pieces) {
    const std::string& text = vocabulary->texts[id];
    Require(text.size() <= piece.size() && text.empty() == piece.empty(), "decoding only shortens");
    Require(text == piece || !std::ranges::all_of(piece, absl::ascii_isalnum), "letters stay");
  }
  return true;
}

}  // namespace

const std::map<std::string_view, Target>& Targets() {
  static const std::map<std::string_view, Target> targets = {
      {"npy", Npy},          {"rows", TextRows}, {"table", Table},
      {"options", Request},  {"saved", Saved},   {"model", Model},
      {"vocabulary", Texts}, {"calls", Calls},   {"calibration", SavedCalibration},
  };
  return targets;
}

}  // namespace kbt::fuzz
