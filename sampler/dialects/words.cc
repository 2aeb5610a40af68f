#include "sampler/dialects/words.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "sampler/dialects/layer.h"
#include "sampler/dialects/speller.h"
#include "sampler/internal/base/status.h"

namespace kbt::internal {
namespace {

constexpr size_t kLongestText = 1024;

// Where an option may have text, and what that stands for.
enum class Form : uint8_t { kSequence, kSequences, kWords, kTokens, kBiases, kPairs, kBreakers };
constexpr std::pair<const char*, Form> kForms[] = {{"reasoning_start", Form::kSequence},
                                                   {"reasoning_end", Form::kSequence},
                                                   {"reasoning_message", Form::kSequence},
                                                   {"reasoning_opening", Form::kSequence},
                                                   {"reasoning_other_ends", Form::kSequences},
                                                   {"banned_sequences", Form::kWords},
                                                   {"allowed_token_ids", Form::kTokens},
                                                   {"banned_first_token_ids", Form::kTokens},
                                                   {"eos_token_ids", Form::kTokens},
                                                   {"logit_bias", Form::kBiases},
                                                   {"sequence_bias", Form::kPairs},
                                                   {"dry_sequence_breakers", Form::kBreakers}};

// A key of logit_bias is an id if it is a bare number.
Json TargetOf(const std::string& key) {
  int64_t id = 0;
  const bool is_bare = absl::StripAsciiWhitespace(key) == key;
  return is_bare && absl::SimpleAtoi(key, &id) ? Json(id) : Json(key);
}

// The text of an entry in a list, which for a bias is the first of a pair. Null if it has none.
const std::string* TextOf(const Json& entry, Form form) {
  const bool is_pair = form == Form::kBiases || form == Form::kPairs;
  if (is_pair && !(entry.is_array() && entry.size() == 2)) return nullptr;
  return (is_pair ? entry[0] : entry).get_ptr<const std::string*>();
}

void AddWords(const Json& value, Form form, std::vector<std::string>& words) {
  if (form == Form::kSequence) {
    if (value.is_string()) words.push_back(value);
  } else if (form == Form::kBiases && value.is_object()) {
    for (const auto& [key, bias] : value.get_ref<const Json::object_t&>()) {
      if (TargetOf(key).is_string()) words.push_back(key);
    }
  } else if (value.is_array()) {
    for (const Json& entry : value) {
      if (const std::string* text = TextOf(entry, form)) words.push_back(*text);
    }
  }
}

// A word has other tokens after a space, and a ban covers both forms.
void AddBans(const std::string& text, const Speller& speller, Json& bans) {
  const std::string bare = text.substr(text.size() > 1 && text[0] == ' ');
  const bool is_word = !absl::ascii_isspace(bare[0]);
  for (const std::string& form : is_word ? std::vector{bare, " " + bare} : std::vector{text}) {
    for (const std::vector<Token>& ids : speller.Ways(form)) bans.push_back(ids);
  }
}

// Appends what an entry that has text stands for.
absl::Status AddIds(const Json& entry, Form form, const Speller& speller, Json& list) {
  const std::string& text = *TextOf(entry, form);
  const std::span<const Token> twins = speller.TokensThatAre(text);
  std::vector<Token> ids = speller.Usual(text);
  if (ids.empty()) return Refuse(DescribeWords(text), " has no tokens");
  if (form == Form::kWords) AddBans(text, speller, list);
  if (form == Form::kSequences) list.push_back(ids);
  if (form == Form::kPairs) list.push_back(Json::array({ids, entry[1]}));
  if (form != Form::kTokens && form != Form::kBiases) return absl::OkStatus();
  if (twins.empty() && form == Form::kTokens)
    return Refuse(DescribeWords(text), " is ", ids.size(), " tokens, not one");
  if (twins.empty() &&
      (entry[1] == "-inf" || entry[1] == false || (entry[1].is_number() && entry[1] <= -100))) {
    return Refuse("this would ban each token of ", DescribeWords(text),
                  " in every word; use banned_sequences");
  }
  if (!twins.empty()) ids.assign(twins.begin(), twins.end());
  std::ranges::sort(ids);
  ids.erase(std::ranges::unique(ids).begin(), ids.end());
  for (const Token id : ids)
    list.push_back(form == Form::kTokens ? Json(id) : Json::array({id, entry[1]}));
  return absl::OkStatus();
}

absl::Status Resolve(Json& value, Form form, const Speller& speller) {
  if (form == Form::kSequence) {
    const std::string text = value;
    value = speller.Usual(text);
    return value.empty() && !text.empty() ? Refuse(DescribeWords(text), " has no tokens")
                                          : absl::OkStatus();
  }
  Json list = Json::array();
  for (const auto& [key, item] : value.items()) {
    const Json entry = value.is_array() ? item : Json::array({TargetOf(key), item});
    if (TextOf(entry, form)) {
      KBT_RETURN_IF_ERROR(AddIds(entry, form, speller, list));
    } else {
      list.push_back(entry);
    }
  }
  value = std::move(list);
  return absl::OkStatus();
}

// As in llama.cpp's requests, a breaker acts inside a token too.
absl::Status ResolveBreakers(std::vector<std::string> words, const Vocabulary& vocabulary,
                             Json& own) {
  const Json request = {{"dry_multiplier", 1}, {"dry_sequence_breakers", std::move(words)}};
  KBT_ASSIGN_OR_RETURN(const Options read,
                       ReadOptions(request.dump(), Dialect::kLlamaCpp, &vocabulary));
  std::erase_if(own["dry_sequence_breakers"].get_ref<Json::array_t&>(),
                [](const Json& entry) { return entry.is_string(); });
  Json& sets = own["dry_breaker_sets"];
  if (!sets.is_null() && !sets.is_array()) return absl::OkStatus();
  for (const auto& [firsts, tails] : read.dry_breaker_sets)
    sets.push_back(Json::array({firsts, tails}));
  return absl::OkStatus();
}

absl::Status ResolveLayer(Json& own, const Vocabulary& vocabulary) {
  std::optional<Speller> speller;
  for (const auto& [key, form] : kForms) {
    std::vector<std::string> words;
    if (own.contains(key)) AddWords(own[key], form, words);
    if (words.empty()) continue;
    if (vocabulary.texts.empty())
      return Refuse(key,
                    ": text needs the model's vocabulary or tokenizer; give that, or token ids");
    if (std::ranges::max(words, {}, &std::string::size).size() > kLongestText)
      return Refuse(key, ": a text may take at most ", kLongestText, " bytes");
    if (form == Form::kBreakers) return ResolveBreakers(std::move(words), vocabulary, own);
    if (!speller) speller.emplace(vocabulary, WordsIn(own));
    KBT_RETURN_IF_ERROR(Within(Resolve(own[key], form, *speller), key));
  }
  return absl::OkStatus();
}

}  // namespace

std::vector<std::string> WordsIn(const Json& own) {
  std::vector<std::string> words;
  for (const auto& [key, form] : kForms) {
    if (own.contains(key)) AddWords(own[key], form, words);
  }
  return words;
}

absl::Status ResolveWords(Json& object, bool is_own_dialect, const Vocabulary& vocabulary) {
  for (const char* key : {kOwn, kOverrides}) {
    if (object.contains(key))
      KBT_RETURN_IF_ERROR(Within(ResolveLayer(object[key], vocabulary), key));
  }
  return is_own_dialect ? ResolveLayer(object, vocabulary) : absl::OkStatus();
}

}  // namespace kbt::internal
