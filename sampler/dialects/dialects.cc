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
#include "sampler/dialects/words.h"
#include "sampler/internal/base/json.h"
#include "sampler/internal/base/status.h"

namespace kbt {
namespace {

using internal::Host;
using internal::Refuse;

struct Reader {
  std::string_view name;
  internal::Engine engine;
};

// In the order of Dialect.
constexpr Reader kReaders[] = {
    {"kbt", {[] { return Options(); }, nullptr}},
    {"openai", {[] { return Options(); }, internal::ReadOpenAi}},
    {"transformers", {internal::TransformersDefaults, internal::ReadTransformers}},
    {"llama.cpp", {internal::LlamaCppDefaults, internal::ReadLlamaCpp}},
    {"vllm", {internal::VllmDefaults, internal::ReadVllm}},
    {"llama-cpp-python", {internal::LlamaCppPythonDefaults, internal::ReadLlamaCppPython}},
    {"sglang", {internal::SglangDefaults, internal::ReadSglang}},
};

const Vocabulary& OrNone(const Vocabulary* vocabulary) {
  static const auto& none = *new Vocabulary;
  return vocabulary ? *vocabulary : none;
}

absl::StatusOr<internal::SamplingKeys> Parse(std::string_view json, Dialect dialect,
                                             const Vocabulary* vocabulary) {
  const bool is_own = dialect == Dialect::kKbt;
  KBT_ASSIGN_OR_RETURN(auto keys, internal::ParseSamplingKeys(json, is_own));
  KBT_RETURN_IF_ERROR(internal::ResolveWords(keys.document.root, is_own, OrNone(vocabulary)));
  return keys;
}

// Only defaults that have no text are remembered as they are, since a vocabulary may change.
absl::StatusOr<std::shared_ptr<const Host>> HostOf(std::string_view defaults, Dialect dialect,
                                                   const Vocabulary* vocabulary) {
  const bool is_own = dialect == Dialect::kKbt;
  if (auto host = Host::Of(defaults, is_own); host.ok()) return host;
  KBT_ASSIGN_OR_RETURN(auto keys, Parse(defaults, dialect, vocabulary));
  for (const std::string& key : keys.others) keys.document.root[key] = nullptr;
  return Host::Of(keys.document.root.dump(), is_own);
}

// Changes `current` if there are such options, and otherwise the dialect's defaults.
absl::StatusOr<Reading> Read(std::string_view json, Dialect dialect, const Vocabulary* vocabulary,
                             const std::shared_ptr<const Host>& host, const Options* current) {
  if (static_cast<size_t>(dialect) >= std::size(kReaders)) return Refuse("unknown dialect");
  KBT_ASSIGN_OR_RETURN(const auto keys, Parse(json, dialect, vocabulary));
  internal::Request request(keys.document.root, host, OrNone(vocabulary), current != nullptr);
  KBT_ASSIGN_OR_RETURN(
      Options options,
      internal::Merge(request, kReaders[static_cast<size_t>(dialect)].engine, current));
  if (dialect == Dialect::kKbt) return Reading{std::move(options), {}};

  const auto pass_over = [&](std::string_view prefix, const internal::SamplingKeys& given) {
    for (const auto& [key, value] : given.document.root.items()) {
      if (!request.WasTaken(key)) request.PassOver(absl::StrCat(prefix, key));
    }
    for (const std::string& key : given.others) request.PassOver(absl::StrCat(prefix, key));
  };
  pass_over("", keys);
  if (!current) pass_over("defaults.", host->defaults);
  return Reading{std::move(options), {request.passed_over().begin(), request.passed_over().end()}};
}

// As ToJson wrote them, or as the host wrote them by hand. They may hold the key.
absl::StatusOr<Options> ReadOwnOptions(std::string_view json, const Vocabulary* vocabulary) {
  KBT_ASSIGN_OR_RETURN(const auto keys, Parse(json, Dialect::kKbt, vocabulary));
  const internal::Json& object = keys.document.root;
  if (object.contains(internal::kOverrides)) return Refuse("kbt_overrides belongs in the defaults");
  if (object.contains(internal::kOwn) && object[internal::kOwn].contains("watermark_key"))
    return Refuse("watermark_key: a \"kbt\" object cannot set or clear it");
  internal::Layer layer;
  KBT_RETURN_IF_ERROR(layer.Read(object));
  KBT_RETURN_IF_ERROR(layer.ReadUnder(object, internal::kOwn));
  internal::FitToVocabulary(OrNone(vocabulary), layer.values);
  KBT_RETURN_IF_ERROR(Validate(layer.values));
  return std::move(layer.values);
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

absl::StatusOr<std::string> ResolveText(std::string_view json, const Vocabulary& vocabulary) {
  KBT_ASSIGN_OR_RETURN(auto keys, Parse(json, Dialect::kKbt, &vocabulary));
  internal::Layer layer;
  KBT_RETURN_IF_ERROR(layer.Read(keys.document.root));
  internal::FitToVocabulary(vocabulary, layer.values);
  for (const char* name :
       {"eos_token_ids", "reasoning_start", "reasoning_end", "reasoning_fragments"}) {
    if (const internal::Field& field = *internal::FindField(name); IsSet(layer.values, field))
      keys.document.root[name] = ValueOf(layer.values, field);
  }
  return keys.document.root.dump();
}

absl::StatusOr<Reading> ReadRequest(std::string_view json, Dialect dialect,
                                    const Vocabulary* vocabulary, std::string_view defaults) {
  KBT_ASSIGN_OR_RETURN(const auto host,
                       internal::Within(HostOf(defaults, dialect, vocabulary), "the defaults"));
  return Read(json, dialect, vocabulary, host, nullptr);
}

absl::StatusOr<Options> ReadOptions(std::string_view json, Dialect dialect,
                                    const Vocabulary* vocabulary) {
  if (dialect == Dialect::kKbt) return ReadOwnOptions(json, vocabulary);
  KBT_ASSIGN_OR_RETURN(Reading reading, ReadRequest(json, dialect, vocabulary));
  return std::move(reading.options);
}

absl::StatusOr<Reading> MergeRequest(const Options& options, std::string_view json, Dialect dialect,
                                     const Vocabulary* vocabulary) {
  return Read(json, dialect, vocabulary, Host::Of(options), &options);
}

absl::Status UpdateOptions(Sampler& sampler, std::string_view json, Dialect dialect,
                           const Vocabulary* vocabulary) {
  KBT_ASSIGN_OR_RETURN(Reading reading, MergeRequest(sampler.options(), json, dialect, vocabulary));
  return internal::ChangeOptions(sampler, std::move(reading.options));
}

}  // namespace kbt
