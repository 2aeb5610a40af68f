#include "sampler/dialects.h"

#include <algorithm>
#include <iterator>

#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "sampler/dialects/fields.h"
#include "sampler/dialects/flags.h"
#include "sampler/dialects/keys.h"
#include "sampler/dialects/merge.h"
#include "sampler/dialects/readers.h"
#include "sampler/dialects/request.h"
#include "sampler/internal/base/json.h"
#include "sampler/internal/base/status.h"

namespace kbt {
namespace {

using internal::Refuse;

// Far more than a bias on every token of a vocabulary. kbt's own dialect has no such limit, since
// it must read back whatever ToJson wrote.
constexpr size_t kMostForeignValues = size_t{1} << 21;

struct Reader {
  std::string_view name;
  Options (*defaults)();
  internal::ReadEngine read;
};

// In the order of Dialect.
constexpr Reader kReaders[] = {
    {"kbt", [] { return Options(); }, nullptr},
    {"openai", [] { return Options(); }, internal::ReadOpenAi},
    {"transformers", internal::TransformersDefaults, internal::ReadTransformers},
    {"llama.cpp", internal::LlamaCppDefaults, internal::ReadLlamaCpp},
    {"vllm", internal::VllmDefaults, internal::ReadVllm},
    {"llama-cpp-python", internal::LlamaCppPythonDefaults, internal::ReadLlamaCppPython},
};

// Keeps the sampling keys, and lists the others.
absl::StatusOr<internal::Document> Parse(std::string_view json, Dialect dialect,
                                         std::vector<std::string>& others) {
  if (json.size() > kMaxJsonBytes) {
    return Refuse("the options take ", json.size(), " bytes; the limit is ", kMaxJsonBytes);
  }
  const auto wants = [&](const std::string& key) {
    if (internal::IsSamplingKey(key)) return true;
    if (others.size() < kMaxPassedOver) others.push_back(key);
    return false;
  };
  KBT_ASSIGN_OR_RETURN(
      internal::Document document,
      internal::ParseObject(json,
                            {wants, dialect == Dialect::kKbt ? SIZE_MAX : kMostForeignValues}));
  if (dialect == Dialect::kKbt && !others.empty()) return internal::UnknownOption(others.front());
  for (const auto& [key, value] : document.root.items()) {
    if (dialect != Dialect::kKbt && internal::WrapsSamplingKeys(key, value))
      return Refuse(key,
                    ": this engine would not see the settings in here; move them to the top level");
  }
  return document;
}

// Changes `current` if there are such options, and otherwise the dialect's defaults.
absl::StatusOr<Reading> Read(std::string_view json, Dialect dialect, const Vocabulary* vocabulary,
                             std::string_view defaults_json, const Options* current) {
  if (static_cast<size_t>(dialect) >= std::size(kReaders)) return Refuse("unknown dialect");
  std::vector<std::string> others;
  std::vector<std::string> other_defaults;
  KBT_ASSIGN_OR_RETURN(const internal::Document object, Parse(json, dialect, others));
  KBT_ASSIGN_OR_RETURN(
      const internal::Document defaults,
      internal::Within(Parse(defaults_json.empty() ? "{}" : defaults_json, dialect, other_defaults),
                       "the defaults"));
  for (const std::string& key : other_defaults) {  // A typo must not drop the host's key or limits.
    if (key.starts_with("kbt") || (key.starts_with("wat") && absl::EndsWithIgnoreCase(key, "key")))
      return Refuse("the defaults: ", internal::Describe(key),
                    " is not kbt, kbt_overrides or watermark_key");
  }
  const Reader& reader = kReaders[static_cast<size_t>(dialect)];
  const Vocabulary none;
  internal::Request request(object.root, defaults.root, vocabulary ? *vocabulary : none,
                            current != nullptr);
  Options options = current ? *current : reader.defaults();
  KBT_RETURN_IF_ERROR(internal::Merge(request, reader.read, options));

  const auto pass_over = [&](std::string_view prefix, const internal::Json& kept,
                             std::span<const std::string> dropped) {
    for (const auto& [key, value] : kept.items()) {
      if (!request.WasTaken(key)) request.PassOver(absl::StrCat(prefix, key));
    }
    for (const std::string& key : dropped) request.PassOver(absl::StrCat(prefix, key));
  };
  pass_over("", object.root, others);
  pass_over("defaults.", defaults.root, other_defaults);
  return Reading{std::move(options), {request.passed_over().begin(), request.passed_over().end()}};
}

}  // namespace

std::vector<std::string_view> DialectNames() {
  std::vector<std::string_view> names(std::size(kReaders));
  std::ranges::transform(kReaders, names.begin(), &Reader::name);
  return names;
}

absl::StatusOr<Dialect> DialectNamed(std::string_view name) {
  for (size_t i = 0; i < std::size(kReaders); ++i) {
    if (absl::EqualsIgnoreCase(name, kReaders[i].name)) return static_cast<Dialect>(i);
  }
  return Refuse("unknown dialect ", name, "; the dialects are ",
                absl::StrJoin(DialectNames(), ", "));
}

absl::StatusOr<Reading> ReadRequest(std::string_view json, Dialect dialect,
                                    const Vocabulary* vocabulary, std::string_view defaults) {
  return Read(json, dialect, vocabulary, defaults, nullptr);
}

absl::StatusOr<Options> ReadOptions(std::string_view json, Dialect dialect,
                                    const Vocabulary* vocabulary) {
  if (std::vector<std::string> others; dialect == Dialect::kKbt) {
    KBT_ASSIGN_OR_RETURN(const internal::Document document, Parse(json, dialect, others));
    KBT_ASSIGN_OR_RETURN(Options options, internal::ReadOwnOptions(document.root));
    if (vocabulary) internal::FitBudgetTo(*vocabulary, options);
    return options;
  }
  KBT_ASSIGN_OR_RETURN(Reading reading, ReadRequest(json, dialect, vocabulary));
  return std::move(reading.options);
}

absl::StatusOr<Reading> MergeRequest(const Options& options, std::string_view json, Dialect dialect,
                                     const Vocabulary* vocabulary) {
  return Read(json, dialect, vocabulary, options.host_options, &options);
}

absl::Status UpdateOptions(Sampler& sampler, std::string_view json, Dialect dialect,
                           const Vocabulary* vocabulary) {
  KBT_ASSIGN_OR_RETURN(Reading reading, MergeRequest(sampler.options(), json, dialect, vocabulary));
  return internal::ChangeOptions(sampler, std::move(reading.options));
}

}  // namespace kbt
