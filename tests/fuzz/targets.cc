#include "tests/fuzz/targets.h"

#include <cstdio>
#include <string>
#include <vector>

#include "sampler/dialects.h"
#include "sampler/internal/reference/reference.h"
#include "sampler/saved.h"
#include "sampler/two_token/logistic.h"
#include "tools/cli/io/classes.h"
#include "tools/cli/io/rows.h"
#include "tools/cli/io/vocabulary.h"

namespace kbt::fuzz {
namespace {

const std::vector<float> kRow = {3, 1, 0.2f, -1, 3, 0, 2.5f, -8, 1, 1, -0.0f, 7e-3f};

absl::Status Draws(Logits row) {
  const absl::StatusOr<Token> token = Sampler::Create({.seed = 1})->Sample(row);
  const auto wanted = internal::Reference({.seed = 1}).Sample(row);
  Require(token.value_or(-1) == (wanted.ok() ? wanted->token : -1), "the token is the reference's");
  return token.status();
}

bool Npy(std::string_view bytes) {
  std::string copy(bytes);
  io::File file(fmemopen(copy.data(), copy.size(), "rb"),
                [](std::FILE* f) { return std::fclose(f); });
  absl::StatusOr<io::NpyReader> reader = io::NpyReader::Open(std::move(file));
  for (uint64_t count = 0; reader.ok(); ++count) {
    const absl::StatusOr<std::optional<Logits>> next = reader->Next();
    if (!next.ok()) break;
    const std::optional<Logits>& row = *next;
    Require(row.has_value() == (count < reader->rows()), "there are as many rows as claimed");
    if (!row) return true;
    Draws(*row).IgnoreError();
  }
  return false;
}

bool TextRows(std::string_view bytes) {
  io::ParseIds(std::string(bytes)).IgnoreError();
  absl::StatusOr<io::Rows> rows = io::Rows::FromText(std::string(bytes), "text");
  const auto draw = [&](size_t, Logits row) {
    Require(row.size() == rows->columns(), "rows have one length");
    return Draws(row);
  };
  return rows.ok() && rows->ForEach(draw).ok();
}

bool Table(std::string_view bytes) {
  io::ParseClasses(std::string(bytes), 4).IgnoreError();
  const absl::StatusOr<io::Table> table = io::Table::Parse(std::string(bytes));
  if (!table.ok()) return false;
  Require(table->header().empty() || table->header().size() == table->columns(),
          "each column has a name, or none has");
  const auto features = table->Matrix({0});
  const auto classes = io::ReadClasses(*table, table->columns() - 1);
  if (!features.ok() || !classes.ok()) return false;
  const auto fit = FitLogistic(*features, classes->labels, {.max_iterations = 30});
  Require(!fit.ok() || fit->model.ToJson().ok(), "a fitted model can be saved");
  return fit.ok();
}

void FollowsTheReference(Options options) {
  options.seed = options.seed.value_or(1);
  const std::vector<Token> prompt = {0, 1, 0, 1};
  Sampler sampler = Sampler::Create(options).value();
  if (!sampler.SetPrompt(prompt).ok()) return;
  internal::Reference reference(options, prompt);
  for (int step = 0; step < 3; ++step) {
    const absl::StatusOr<Token> token = sampler.Sample(kRow);
    if (token.status().code() == kBadArgument) return;  // Ids beyond the row.
    const auto wanted = reference.Sample(kRow);
    Require(token.value_or(-1) == (wanted.ok() ? wanted->token : -1), "options give one token");
  }
}

bool Request(std::string_view bytes) {
  const Vocabulary vocabulary = {{"a", "b", "\n", ":", "a\n", "ab"}, {3}};
  bool accepted = false;
  for (const std::string_view name : DialectNames()) {
    const absl::StatusOr<Options> options = ReadOptions(bytes, *DialectNamed(name), &vocabulary);
    if (!options.ok()) continue;
    accepted = true;
    const absl::StatusOr<Options> again = ReadOptions(ToJson(*options));
    Require(again.ok() && *again == *options, "options read back");
    FollowsTheReference(*options);
  }
  return accepted;
}

bool Saved(std::string_view bytes) {
  absl::StatusOr<Sampler> sampler = Load(bytes);
  if (!sampler.ok()) return false;
  const Token token = sampler->Sample(kRow).value_or(-1);
  Require(token < std::ssize(kRow), "the token is in range");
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

bool Texts(std::string_view bytes) {
  const absl::StatusOr<Vocabulary> vocabulary = io::ParseVocabulary(bytes);
  Require(!vocabulary.ok() || vocabulary->texts.size() <= kMaxVocabSize, "ids are in range");
  return vocabulary.ok();
}

}  // namespace

const std::map<std::string_view, Target>& Targets() {
  static const std::map<std::string_view, Target> targets = {
      {"npy", Npy},     {"rows", TextRows}, {"table", Table},      {"options", Request},
      {"saved", Saved}, {"model", Model},   {"vocabulary", Texts}, {"calls", Calls},
  };
  return targets;
}

}  // namespace kbt::fuzz
