// llama.cpp's reasoning budget, whose tags are text.

#include <algorithm>

#include "sampler/dialects/readers.h"

namespace kbt::internal {
namespace {

// The server parses special tokens in a tag, and a Vocabulary's tokenizer need not. So any part in
// brackets that is the whole text of a token becomes that token.
std::vector<Token> TokenizeTag(Request& request, std::string_view key, std::string_view tag) {
  constexpr size_t kLongestTag = 4096;
  std::vector<Token> ids;
  if (tag.size() > kLongestTag) {
    request.Fail(key, absl::StrCat("this may take at most ", kLongestTag, " bytes"));
    return ids;
  }
  const auto add_text = [&](std::string_view text) {
    if (!text.empty()) std::ranges::copy(request.Tokenize(key, text), std::back_inserter(ids));
  };
  for (size_t open = 0; (open = tag.find_first_of("<[", open)) != tag.npos;) {
    const size_t close = tag.find(tag[open] == '<' ? '>' : ']', open);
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

}  // namespace

void ReadReasoning(Request& request, Options& o) {
  if (!request.Read("reasoning_budget_tokens", o.reasoning_budget, {-1}))
    request.Read("thinking_budget_tokens", o.reasoning_budget, {-1});
  if (o.reasoning_budget < 0) return;
  const auto read = [&](std::string_view key, std::vector<Token>& ids) {
    if (std::string tag; request.Read(key, tag)) ids = TokenizeTag(request, key, tag);
  };
  read("reasoning_budget_start_tag", o.reasoning_start);
  read("reasoning_budget_message", o.reasoning_message);
  constexpr std::string_view kEnds = "reasoning_budget_end_tags";
  std::vector<std::string> ends;
  if (!request.Read(kEnds, ends)) return read("reasoning_budget_end_tag", o.reasoning_end);
  std::erase(ends, "");
  if (ends.size() > 1) return request.Fail(kEnds, "kbt follows one end tag; list only that");
  o.reasoning_end = TokenizeTag(request, kEnds, ends.empty() ? "" : ends[0]);
}

}  // namespace kbt::internal
