#include "sampler/llama/preload/own_options.h"

#include <algorithm>
#include <cstdlib>
#include <fstream>
#include <sstream>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"

namespace kbt::preload {
namespace {

using internal::DescribeWords;
using internal::Json;
using internal::Take;
using internal::Throw;

// They come by a path, since every child and `ps` can read the environment.
const std::string& TextOfOptions() {
  static const auto& text = *new std::string([]() -> std::string {
    const char* const path = std::getenv("KBT_LLAMA_OPTIONS");
    if (!path || !*path) return "{}";
    const std::ifstream file(path);
    if (!file) Throw("cannot read ", path);
    return (std::ostringstream() << file.rdbuf()).str();
  }());
  return text;
}

// Each leaves alone what is not text, for ReadOptions to judge.
class Spelling {
 public:
  explicit Spelling(const Vocabulary& vocabulary) : vocabulary_(vocabulary) {}

  void Sequence(Json& value) const {
    if (value.is_string()) value = vocabulary_.tokenize(value.get<std::string>());
  }

  void OneToken(Json& value, std::string_view key) const {
    if (!value.is_string()) return;
    const std::vector<Token> ids = vocabulary_.tokenize(value.get<std::string>());
    if (ids.size() != 1)
      Throw(key, ": ", DescribeWords(value.get<std::string>()), " is ", ids.size(),
            " tokens, not one");
    value = ids[0];
  }

  // A word has other tokens after a space.
  void Words(Json& list) const {
    for (size_t i = 0, count = list.size(); i < count; ++i) {
      const std::string word = list[i].is_string() ? list[i].get<std::string>() : "";
      if (!word.empty() && !absl::ascii_isspace(word[0]))
        list.push_back(vocabulary_.tokenize(" " + word));
      Sequence(list[i]);
    }
  }

  // As in a request, each token of a text gets its bias.
  void Biases(Json& biases) const {
    Json pairs = Json::array();
    for (const auto& [key, value] : biases.items()) {
      Json pair = biases.is_object() ? Json::array({key, value}) : value;
      if (int64_t id = 0; biases.is_object() && absl::SimpleAtoi(key, &id)) pair[0] = id;
      if (pair.is_array() && pair.size() == 2 && pair[0].is_string()) {
        const Json text = pair[0];
        Sequence(pair[0]);
        if (pair[0].size() > 1 && (pair[1] == "-inf" || pair[1] == false)) {
          Throw("logit_bias: this would ban each token of ", DescribeWords(text.get<std::string>()),
                " in every word; use banned_sequences");
        }
        for (const Json& id : pair[0]) pairs.push_back(Json::array({id, pair[1]}));
      } else {
        pairs.push_back(pair);
      }
    }
    biases = pairs;
  }

  // As in a request, a breaker acts inside a token too.
  void Breakers(Json& own) const {
    Json request = {{"dry_multiplier", 1}, {"dry_sequence_breakers", Json::array()}};
    Json ids = Json::array();
    for (const Json& breaker : own["dry_sequence_breakers"])
      (breaker.is_string() ? request["dry_sequence_breakers"] : ids).push_back(breaker);
    own["dry_sequence_breakers"] = ids;
    Json read =
        Json::parse(ToJson(Take(ReadOptions(request.dump(), Dialect::kLlamaCpp, &vocabulary_))));
    for (const Json& set : read["dry_breaker_sets"]) own["dry_breaker_sets"].push_back(set);
  }

  void All(Json& own) const {
    for (const auto& [key, value] : own.items()) {
      if (key == "reasoning_start" || key == "reasoning_end" || key == "reasoning_message")
        Sequence(value);
      if (key == "logit_bias" && value.is_structured()) Biases(value);
      if (!value.is_array()) continue;
      if (key == "banned_sequences") Words(value);
      for (Json& each : value) {
        if (key == "reasoning_other_ends") Sequence(each);
        if (key == "sequence_bias" && each.is_array() && !each.empty()) Sequence(each[0]);
        if (key.ends_with("_token_ids")) OneToken(each, key);
      }
    }
    if (own.value("dry_sequence_breakers", Json()).is_array()) Breakers(own);
    if (own.contains("min_new_tokens") || own.contains("min_length"))
      own.emplace("eos_token_ids", vocabulary_.end_of_generation);
  }

 private:
  const Vocabulary& vocabulary_;
};

}  // namespace

absl::StatusOr<Json> OwnOptions(const Vocabulary* vocabulary) try {
  Token unused = kMaxVocabSize;
  const Vocabulary any = {{"?"}, {0}, [&](std::string_view) { return std::vector{--unused}; }};
  Json own = Take(internal::ParseObject(TextOfOptions())).root;
  if (own.contains("kbt")) Throw(R"(give the options themselves, outside any "kbt" object)");
  if (!own.value("seed", Json()).is_null()) {
    Throw("seed: it would make all the choices of a request equal; pass the server's own --seed");
  }
  Spelling(vocabulary ? *vocabulary : any).All(own);
  if (!vocabulary) own.erase("vocab_size");
  Options options = Take(ReadOptions(own.dump()));
  if (!vocabulary) return own;
  const auto size = std::ssize(vocabulary->texts);
  if (options.vocab_size > size) Throw("vocab_size: the model has only ", size, " tokens");
  if (options.vocab_size == 0) own["vocab_size"] = options.vocab_size = size;
  Take(Validate(options));
  return own;
} catch (const internal::Failure& failure) {
  return failure.status;
}

}  // namespace kbt::preload
