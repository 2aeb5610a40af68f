#include "sampler/dialects/request.h"

#include "sampler/dialects/keys.h"
#include "sampler/internal/base/assert.h"

namespace kbt::internal {

const Json* Request::Find(std::string_view key) const {
  KBT_ASSERT(IsSamplingKey(key));
  for (const Json* object : {&object_, &defaults_}) {
    if (const auto found = object->find(key); found != object->end() && !found->is_null())
      return &*found;
  }
  return nullptr;
}

const Json* Request::Take(std::string_view key) {
  taken_.insert(key);
  return Find(key);
}

void Request::ReadSeed(std::optional<uint64_t>& out, std::initializer_list<int64_t> random,
                       std::string_view key) {
  const Json* value = Take(key);
  if (value == nullptr) return;
  out = value->is_number_unsigned() ? Get<uint64_t>(key, 0) : Get<int64_t>(key, 0);
  if (std::ranges::count(random, static_cast<int64_t>(*out)) > 0) out.reset();
}

std::span<const std::string> Request::Texts(std::string_view key) {
  if (vocabulary_.texts.empty()) Fail(key, "this needs a vocabulary, and none was given");
  return vocabulary_.texts;
}

// An index costs as much as dozens of searches, and most requests have a few texts.
std::optional<Token> Request::FindText(std::string_view text) {
  const std::vector<std::string>& texts = vocabulary_.texts;
  if (constexpr size_t kFew = 32; ++searches_ <= kFew) {
    const auto found = std::ranges::find(texts, text);
    if (found == texts.end()) return std::nullopt;
    return static_cast<Token>(found - texts.begin());
  }
  if (id_of_text_.empty()) {
    for (Token id = 0; id < std::ssize(texts); ++id) id_of_text_.emplace(texts[id], id);
  }
  const auto found = id_of_text_.find(text);
  return found == id_of_text_.end() ? std::nullopt : std::optional(found->second);
}

std::vector<Token> Request::TryTokenize(std::string_view text) {
  if (text.empty()) return {};
  const auto [known, is_new] = tokenized_.try_emplace(std::string(text));
  if (is_new && vocabulary_.tokenize) {
    known->second = vocabulary_.tokenize(text);
  } else if (const std::optional<Token> id = is_new ? FindText(text) : std::nullopt) {
    known->second = {*id};
  }
  return known->second;
}

std::vector<Token> Request::Tokenize(std::string_view key, std::string_view text) {
  std::vector<Token> ids = TryTokenize(text);
  if (ids.empty() && (vocabulary_.tokenize || !Texts(key).empty())) {
    Fail(key, absl::StrCat(DescribeWords(text),
                           vocabulary_.tokenize
                               ? " has no tokens"
                               : " is not one token, and the vocabulary has no tokenizer"));
  }
  return ids;
}

bool Request::Check(std::string_view key, const absl::Status& status) {
  status_.Update(Within(status, key));
  return status.ok();
}

void Request::RefuseIfOn(std::initializer_list<std::string_view> keys, std::string_view way_out) {
  for (const std::string_view key : keys) {
    if (const Json* value = Take(key); value && AsksForSampling(key, *value)) {
      Fail(key, absl::StrCat("kbt cannot honour ", Describe(*value), " here; ", way_out));
    }
  }
}

void Request::PassOver(std::string_view what) {
  if (passed_over_.size() < kMaxPassedOver) passed_over_.emplace(what);
}

}  // namespace kbt::internal
