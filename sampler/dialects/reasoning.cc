// What a reasoning budget takes from text: llama.cpp's tags, and the turn and the vocabulary.

#include <algorithm>

#include "absl/strings/ascii.h"
#include "sampler/dialects/flags.h"
#include "sampler/dialects/readers.h"
#include "sampler/internal/rules/utf8.h"

namespace kbt::internal {
namespace {

// The server parses special tokens in a tag, and a Vocabulary's tokenizer need not. So any part in
// brackets that is the whole text of a token becomes that token.
std::vector<Token> TokenizeSpecial(Request& request, std::string_view key, std::string_view tag) {
  constexpr size_t kLongestToken = 256;
  std::vector<Token> ids;
  const auto add_text = [&](std::string_view text) {
    if (!text.empty()) std::ranges::copy(request.Tokenize(key, text), std::back_inserter(ids));
  };
  for (size_t open = 0; (open = tag.find_first_of("<[", open)) != tag.npos;) {
    const size_t close =
        tag.substr(0, open + kLongestToken).find(tag[open] == '<' ? '>' : ']', open);
    const std::optional<Token> id =
        close == tag.npos ? std::nullopt : request.FindText(tag.substr(open, close + 1 - open));
    if (!id) {
      ++open;
      continue;
    }
    add_text(tag.substr(0, open));
    ids.push_back(*id);
    tag.remove_prefix(close + 1);
    open = 0;
  }
  add_text(tag);
  return ids;
}

std::vector<Token> TokenizeTag(Request& request, std::string_view key, std::string_view tag) {
  constexpr size_t kLongestTag = 4096;
  if (tag.size() <= kLongestTag) return TokenizeSpecial(request, key, tag);
  request.Fail(key, absl::StrCat("this may take at most ", kLongestTag, " bytes"));
  return {};
}

}  // namespace

void ReadReasoning(Request& request, Options& o) {
  if (!request.Read("reasoning_budget_tokens", o.reasoning_budget, {-1}))
    request.Read("thinking_budget_tokens", o.reasoning_budget, {-1});
  if (o.reasoning_budget < 0 && !request.host()->LeavesOpen("reasoning_budget", {"reasoning_end"}))
    return;
  const auto read = [&](std::string_view key, std::vector<Token>& ids) {
    if (std::string tag; request.Read(key, tag)) ids = TokenizeTag(request, key, tag);
  };
  read("reasoning_budget_start_tag", o.reasoning_start);
  read("reasoning_budget_message", o.reasoning_message);
  constexpr std::string_view kEnds = "reasoning_budget_end_tags";
  std::vector<std::string> ends;
  if (!request.Read(kEnds, ends)) return read("reasoning_budget_end_tag", o.reasoning_end);
  std::erase(ends, "");
  if (constexpr size_t kMostEnds = 64; ends.size() > kMostEnds)
    return request.Fail(kEnds, absl::StrCat("the limit is ", kMostEnds, "; got ", ends.size()));
  o.reasoning_end = TokenizeTag(request, kEnds, ends.empty() ? "" : ends[0]);
  o.reasoning_other_ends.clear();
  for (size_t i = 1; i < ends.size(); ++i)
    o.reasoning_other_ends.push_back(TokenizeTag(request, kEnds, ends[i]));
}

// What comes before the start counts for nothing, and so needs no tokenizer.
void ReadOpening(Request& request, Options& o) {
  constexpr std::string_view kKey = "generation_prompt";
  std::string text;
  if (o.reasoning_budget < 0 || !request.Read(kKey, text)) return;
  const std::span<const std::string> texts = request.vocabulary().texts;
  std::string start;
  for (const Token id : o.reasoning_start) {
    if (static_cast<size_t>(id) < texts.size()) start += texts[id];
  }
  if (start.empty()) request.Read("reasoning_budget_start_tag", start);
  if (start.empty()) return request.Fail(kKey, "this needs a vocabulary that has reasoning_start");
  const std::string_view tag = absl::StripLeadingAsciiWhitespace(start);  // A tokenizer may add it.
  const size_t at = text.find(tag);
  std::vector<Token>& opening = o.reasoning_opening.emplace();
  if (at == text.npos) return;
  opening = o.reasoning_start;
  std::ranges::copy(TokenizeSpecial(request, kKey, text.substr(at + tag.size())),
                    std::back_inserter(opening));
}

void FitBudgetTo(const Vocabulary& vocabulary, Options& o) {
  if (o.reasoning_budget < 0) return;
  for (const Token id : vocabulary.end_of_generation) {
    if (std::ranges::count(o.eos_token_ids, id) == 0) o.eos_token_ids.push_back(id);
  }
  if (!vocabulary.texts.empty()) o.reasoning_fragments.clear();
  for (Token id = 0; id < std::ssize(vocabulary.texts); ++id) {
    const std::string& text = vocabulary.texts[id];
    if (!StartsInsideCharacter(text) && !EndsInsideCharacter(text)) continue;
    std::vector<Token>& entry = o.reasoning_fragments.emplace_back(1, id);
    for (const char byte : text) entry.push_back(static_cast<uint8_t>(byte));
  }
}

}  // namespace kbt::internal
