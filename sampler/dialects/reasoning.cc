// What a reasoning budget and break_loops take from text: llama.cpp's tags, and the turn and the
// vocabulary.

#include <algorithm>

#include "absl/strings/ascii.h"
#include "sampler/dialects/flags.h"
#include "sampler/dialects/readers.h"
#include "sampler/dialects/speller.h"
#include "sampler/internal/rules/utf8.h"

namespace kbt::internal {
namespace {

// The server parses special tokens in a tag.
std::vector<Token> TokenizeSpecial(Request& request, std::string_view key, std::string_view tag) {
  return SplitAtSpecialTokens(
      tag, [&](std::string_view part) { return request.FindText(part); },
      [&](std::string_view part) { return request.Tokenize(key, part); });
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
  const Host& host = *request.host();
  const bool breaks_loops = o.break_loops || host.own.values.break_loops ||
                            host.LeavesOpen("break_loops", {"reasoning_end"});
  if (o.reasoning_budget < 0 && !breaks_loops &&
      !host.LeavesOpen("reasoning_budget", {"reasoning_end"}))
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
  if (!FollowsBlocks(o) || !request.Read(kKey, text)) return;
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

void FitToVocabulary(const Vocabulary& vocabulary, Options& o) {
  if (o.eos_token_ids.empty() && (o.min_new_tokens > 0 || o.min_length > 0))
    o.eos_token_ids = vocabulary.end_of_generation;
  if (o.reasoning_budget < 0 && !o.break_loops) return;
  if (o.reasoning_budget < 0 && o.reasoning_start.empty() && o.reasoning_end.empty()) {
    // Most reasoning models have these two, and a model that has them uses them for nothing else.
    const auto& texts = vocabulary.texts;
    const auto start = std::ranges::find(texts, "<think>");
    const auto end = start == texts.end() ? start : std::ranges::find(texts, "</think>");
    if (end != texts.end()) {
      o.reasoning_start = {static_cast<Token>(start - texts.begin())};
      o.reasoning_end = {static_cast<Token>(end - texts.begin())};
    }
  }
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
