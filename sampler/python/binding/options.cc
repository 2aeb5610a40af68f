// What a kbt.Sampler is made from: keywords, requests and vocabularies.

#include <cmath>

#include "absl/strings/match.h"
#include "absl/strings/str_replace.h"
#include "sampler/dialects.h"
#include "sampler/dialects/fields.h"
#include "sampler/dialects/flags.h"
#include "sampler/python/binding/record.h"
#include "sampler/python/binding/shared.h"

namespace kbt::python {
namespace {

// `tokenize` is borrowed. Owned here, it could be in a cycle that Python cannot collect.
Vocabulary Compile(const nb::list& texts, nb::handle ends, nb::handle tokenize) {
  Vocabulary vocabulary;
  vocabulary.texts.reserve(texts.size());
  for (const nb::handle text : texts) {
    const auto bytes = nb::cast<nb::bytes>(text);
    vocabulary.texts.emplace_back(bytes.c_str(), bytes.size());
  }
  vocabulary.end_of_generation = ToIds(ends, "end_of_generation");
  if (tokenize.is_none()) return vocabulary;
  vocabulary.tokenize = [=](std::string_view text) {
    const WithTheGil gil;
    return ToIds(CallPython(tokenize, Decode(text)), "tokenize's result");
  };
  return vocabulary;
}

// Its text may be long, and is not copied.
struct JsonOf {
  explicit JsonOf(nb::handle request)
      : bytes(request.is_none() ? nb::bytes("")
                                : nb::cast<nb::bytes>(Convert("to_json", request))) {}
  std::string_view text() const { return {bytes.c_str(), bytes.size()}; }

  nb::bytes bytes;
};

// A plain number need not go by way of JSON's text, which would take longer than a draw.
std::optional<internal::Json> AsNumber(nb::handle value) {
  if (bool flag; nb::try_cast(value, flag, /*convert=*/false)) return flag;
  if (int64_t whole; nb::try_cast(value, whole, /*convert=*/false)) return whole;
  if (double real; nb::try_cast(value, real, /*convert=*/false) && std::isfinite(real)) return real;
  return std::nullopt;
}

void SetKeyword(const internal::Field& field, nb::handle value, Options& options) {
  std::optional<internal::Json> json = AsNumber(value);
  if (!json)
    json = std::move(Take(internal::ParseJson(JsonOf(nb::make_tuple(value)).text())).root[0]);
  Take(internal::Within(SetField(options, field, *json), field.name));
}

// The keywords of kbt.Sampler.
struct Keywords {
  explicit Keywords(const nb::dict& keywords) {
    nb::dict others;
    std::vector<std::pair<const internal::Field*, nb::handle>> numbers;
    for (const auto [key, value] : keywords) {
      const auto name = nb::cast<std::string_view>(key);
      if (name == "prompt") {
        SetPrompt(value);
      } else if (const auto* field = internal::FindField(name); field && AsNumber(value)) {
        numbers.emplace_back(field, value);
      } else {
        others[key] = value;
      }
    }
    if (others.size() > 0) options = Take(ReadOptions(JsonOf(others).text()));
    for (const auto [field, value] : numbers) SetKeyword(*field, value, options);
  }

  void SetPrompt(nb::handle ids) {
    prompt = ids.is_none() ? std::vector<Token>() : ToIds(ids, "the prompt");
  }

  Sampler Make() const {
    Sampler made = Take(Sampler::Create(options));
    if (!prompt.empty()) Take(made.SetPrompt(prompt));
    return made;
  }

  Options options;
  std::vector<Token> prompt;
};

// For kbt.sample. `each` has the keywords that have a list, with a value for each row.
nb::typed<nb::list, Shared> SamplersFor(size_t rows, const nb::dict& shared, const nb::dict& each) {
  Keywords row(shared);
  std::vector<std::pair<const internal::Field*, nb::list>> lists;  // The prompt has no field.
  for (const auto [key, values] : each)
    lists.emplace_back(internal::FindField(nb::cast<std::string_view>(key)),
                       nb::cast<nb::list>(values));
  const bool has_own_noise = each.contains("seed") || each.contains("sequence");
  std::optional<Sampler> parent;
  nb::list samplers;
  for (size_t i = 0; i < rows; ++i) {
    if (!lists.empty()) {
      parent = InRow(i, [&] {
        for (const auto& [field, values] : lists)
          field ? SetKeyword(*field, values[i], row.options) : row.SetPrompt(values[i]);
        return row.Make();
      });
    }
    if (!parent) parent = row.Make();
    if (!row.options.seed) row.options.seed = parent->seed();  // Spares the system a call a row.
    samplers.append(nb::cast(new Shared(has_own_noise ? *parent : parent->Branch(i)),
                             nb::rv_policy::take_ownership));
  }
  return samplers;
}

// Calls read(vocabulary). Few requests need the tokens' texts, and checking that the compiled ones
// are current takes longer than reading the others. So the texts are fetched only if it fails
// without, or may have to end a block or a turn.
template <class Read>
Reading WithVocabulary(nb::handle words, size_t bytes, Read read) {
  constexpr size_t kLongRequest = 1 << 14;
  const nb::object tokenize = words.is_none() ? nb::none() : nb::object(words.attr("tokenize"));
  const Vocabulary bare =
      words.is_none() ? Vocabulary() : Compile({}, words.attr("end_of_generation"), tokenize);
  absl::StatusOr<Reading> reading = [&] {
    if (bytes < kLongRequest) return read(&bare);
    const WithoutTheGil release;
    return read(&bare);
  }();
  const bool is_done =
      reading.ok() && reading->options.reasoning_budget < 0 && !reading->options.break_loops;
  if (is_done || words.is_none()) return Take(std::move(reading));
  const nb::object cached = Convert("compiled", words);
  const auto* whole = nb::cast<const Vocabulary*>(cached[0]);
  return Unlocked([&] { return read(whole); });
}

Reading Read(nb::handle request, std::string_view dialect_name, nb::handle words,
             nb::handle defaults) {
  const Dialect dialect = Take(DialectNamed(dialect_name));
  const JsonOf json(request), defaults_json(defaults);
  return WithVocabulary(words, json.text().size(), [&](const Vocabulary* vocabulary) {
    return ReadRequest(json.text(), dialect, vocabulary, defaults_json.text());
  });
}

// A tokenizer is Python, which cannot run under the lock. So this starts again if another thread
// won.
void UpdateOptions(Shared& self, nb::handle request, std::string_view dialect_name,
                   nb::handle words, const nb::kwargs& changes) {
  const Dialect dialect = Take(DialectNamed(dialect_name));
  const JsonOf request_json(request), changes_json(changes);
  const std::string_view json = request_json.text(), keywords = changes_json.text();
  for (bool done = false; !done;) {
    const Options before = self.With([](Sampler& s) { return s.options(); });
    Reading after =
        WithVocabulary(words, json.size() + keywords.size(), [&](const Vocabulary* vocabulary) {
          if (json.empty()) return MergeRequest(before, keywords, Dialect::kKbt, vocabulary);
          const absl::StatusOr<Reading> merged = MergeRequest(before, json, dialect, vocabulary);
          return merged.ok() ? MergeRequest(merged->options, keywords, Dialect::kKbt, vocabulary)
                             : merged;
        });
    Take(self.WithHistory([&](Sampler& s) {
      done = s.options() == before;
      return done ? internal::ChangeOptions(s, std::move(after.options)) : absl::OkStatus();
    }));
  }
}

nb::dict AsKeywords(const Options& options) {
  return nb::cast<nb::dict>(Convert("from_json", ToJson(options)));
}

nb::dict OptionsOf(Shared& self) {
  return AsKeywords(self.With([](Sampler& s) { return s.options(); }));
}

std::string Annotation(std::string_view form) {
  constexpr std::pair<std::string_view, std::string_view> kTypes[] = {
      {"NUMBER", "float"},
      {"INTEGER", "int"},
      {"BOOL", "bool"},
      {"TEXT", "str | bytes"},
      {"ID,ID,...", "numpy.typing.ArrayLike | collections.abc.Set[int]"},
      {"STAGE,STAGE,...", "List[str]"},
      {"ID=BIAS,...", "collections.abc.Mapping[typing.Any, float] | List[List[float]]"},
      {"[[ID,...],...]", "List[List[int]]"},
  };
  const auto* type = std::ranges::find(kTypes, form, [](auto pair) { return pair.first; });
  return absl::StrReplaceAll(type == std::end(kTypes) ? "List[List[typing.Any]]" : type->second,
                             {{"List", "collections.abc.Sequence"}});
}

// A keyword for each option, with its default or with "..." for the value that it has.
std::string Signature(bool with_defaults) {
  std::string all;
  for (const internal::OptionInfo& option : internal::DescribeOptions()) {
    if (!with_defaults && option.name == "watermark_key") continue;
    const std::string value =
        absl::StrReplaceAll(option.default_value, {{"true", "True"}, {"false", "False"}});
    absl::StrAppend(&all, ", ", option.name, ": ", Annotation(option.form), " | None = ",
                    !with_defaults  ? "..."
                    : value.empty() ? "None"
                                    : value);
  }
  return all;
}

std::string KeywordHelp() {
  std::string help =
      "Each keyword but `prompt` is an option, and None is its default.\n\nArgs:\n    prompt: The "
      "ids that the text starts from, as in reset.";
  for (const internal::OptionInfo& option : internal::DescribeOptions())
    absl::StrAppend(&help, "\n    ", option.name, ": ", option.help);
  return help;
}

}  // namespace

void BindOptions(nb::module_& module, nb::class_<Shared>& sampler) {
  nb::class_<Vocabulary>(module, "CompiledVocabulary", "What a kbt.Vocabulary keeps for reuse.")
      .def(
          "__init__",
          [](Vocabulary* self, const nb::list& texts, nb::handle ends, nb::handle tokenize) {
            new (self) Vocabulary(Compile(texts, ends, tokenize));
          },
          "texts"_a, "ends"_a, "tokenize"_a.none(),
          nb::sig(
              "def __init__(self, texts: list[bytes], ends: object, tokenize: object) -> None"));
  module.def(
      "read_request",
      [](nb::handle request, std::string_view dialect, nb::handle words, nb::handle defaults) {
        const Reading reading = Read(request, dialect, words, defaults);
        nb::list keys;
        for (const std::string& key : reading.passed_over) keys.append(Decode(key));
        return nb::make_tuple(AsKeywords(reading.options), keys);
      },
      "request"_a, "dialect"_a, "vocabulary"_a.none(), "defaults"_a.none(),
      nb::sig(
          "def read_request(request: object, dialect: str, vocabulary: object, defaults: object)"
          " -> tuple[dict[str, typing.Any], list[str]]"));

  module.def(
      "resolve_text",
      [](nb::handle options, nb::handle words) {
        const JsonOf json(options);
        const Vocabulary bare = Compile({}, words.attr("end_of_generation"), nb::none());
        absl::StatusOr<std::string> resolved = ResolveText(json.text(), bare);
        if (!resolved.ok() || absl::StrContains(*resolved, "reasoning_budget") ||
            absl::StrContains(*resolved, "break_loops")) {
          const nb::object cached = Convert("compiled", words);
          resolved = ResolveText(json.text(), *nb::cast<const Vocabulary*>(cached[0]));
        }
        return Take(std::move(resolved));
      },
      "options"_a, "vocabulary"_a,
      nb::sig("def resolve_text(options: object, vocabulary: object) -> str"));
  module.def(
      "token_texts",
      [](std::string_view json) {
        nb::typed<nb::list, nb::bytes> texts;
        for (const std::string& text : Unlocked([&] { return ReadVocabulary(json); }).texts)
          texts.append(nb::bytes(text.data(), text.size()));
        return texts;
      },
      "json"_a);
  module.def("samplers_for", SamplersFor, "rows"_a, "shared"_a, "each"_a,
             nb::sig("def samplers_for(rows: int, shared: dict[str, typing.Any], each: dict[str, "
                     "list[typing.Any]]) -> list[Sampler]"));
  module.def("option_forms", [] {
    nb::typed<nb::dict, nb::str, nb::str> forms;
    for (const internal::OptionInfo& option : internal::DescribeOptions())
      forms[Decode(option.name)] = option.form;
    return forms;
  });

  const std::string make = absl::StrCat("def __init__(self, *, prompt: numpy.typing.ArrayLike = ()",
                                        Signature(true), ") -> None");
  const std::string update = absl::StrCat(
      "def update_options(self, request: object = None, dialect: str = 'kbt', vocabulary: object = "
      "None, *",
      Signature(false), ") -> None");
  const std::string help = KeywordHelp();
  sampler
      .def(
          "__init__",
          [](Shared* self, const nb::kwargs& keywords) {
            new (self) Shared(Keywords(keywords).Make());
          },
          nb::sig(make.c_str()), help.c_str())
      .def_static(
          "from_request",
          [](nb::handle request, std::string_view dialect, nb::handle words, nb::handle defaults) {
            return new Shared(
                Take(Sampler::Create(Read(request, dialect, words, defaults).options)));
          },
          "request"_a, "dialect"_a = "kbt", "vocabulary"_a = nb::none(), nb::kw_only(),
          "defaults"_a = nb::none(),
          "From a dict or JSON in one of the dialects of kbt.dialects().\n\n"
          "A kbt.Vocabulary resolves any text in the request. `defaults`, in the same dialect,\n"
          "gives the keys that it lacks, and the host's key and limits.\n"
          "kbt.read_request also lists the keys that had no effect.")
      .def_prop_ro(
          "options", OptionsOf, nb::sig("def options(self, /) -> dict[str, typing.Any]"),
          "Those that differ from their defaults, as keywords for Sampler. A watermark_key\n"
          "appears only as its fingerprint.")
      .def("update_options", UpdateOptions, "request"_a = nb::none(), "dialect"_a = "kbt",
           "vocabulary"_a = nb::none(), "changes"_a, nb::sig(update.c_str()),
           "Changes the options that a request or the keywords name, and keeps the others and the\n"
           "history. A keyword of None sets the default. The key and the host's limits stay.")
      .def(
          "set_watermark_key",
          [](Shared& self, nb::handle key) {
            std::optional<std::string> text;
            if (!key.is_none()) text = nb::cast<std::string>(Convert("secret", key));
            Take(self.WithHistory([&](Sampler& s) { return s.SetWatermarkKey(std::move(text)); }));
          },
          "key"_a.none(), nb::sig("def set_watermark_key(self, key: str | bytes | None) -> None"),
          "The only call that changes the key, or with None clears it. A sampler that was loaded "
          "or\n"
          "unpickled needs its key again before it draws.")
      .def("__repr__", [](Shared& self) {
        const auto [prompt, output] =
            self.With([](Sampler& s) { return std::pair(s.prompt().size(), s.output().size()); });
        return nb::str(Convert("describe_sampler", OptionsOf(self), prompt, output));
      });
}

}  // namespace kbt::python
