#include "sampler/llama/preload/grammar.h"

#include <cmath>
#include <functional>
#include <stdexcept>
#include <utility>
#include <vector>

#include "absl/strings/escaping.h"
#include "sampler/llama/preload/prefixes.h"

namespace kbt::preload {

void Ask(llama_sampler* sampler, std::span<const llama_token> ids, std::span<uint8_t> allowed) {
  if (!sampler) return;
  std::vector<llama_token_data> candidates(ids.size());
  for (size_t i = 0; i < ids.size(); ++i) candidates[i].id = ids[i];
  llama_token_data_array array = {candidates.data(), ids.size(), -1, false};
  KBT_REAL(llama_sampler_apply)(sampler, &array);
  for (size_t i = 0; i < ids.size(); ++i) allowed[i] = candidates[i].logit != -INFINITY;
}

Grammar::Grammar(llama_sampler* owned, const llama_vocab* vocab, const char* rules)
    : real_(owned), vocab_(vocab), matches_only_text_(rules && MatchesOnlyText(rules)) {}

Grammar::Grammar(const Grammar& other)
    : real_(llama_sampler_clone(other.real_.get())),
      vocab_(other.vocab_),
      matches_only_text_(other.matches_only_text_),
      is_stuck_(other.is_stuck_),
      unread_(other.unread_) {}

// llama.cpp allows some tokens that it then throws on, such as bad UTF-8. Nothing can follow those.
llama_sampler* Grammar::Next() try {
  is_asked_ = true;
  if (const auto token = std::exchange(unread_, {})) llama_sampler_accept(real_.get(), *token);
  return is_stuck_ ? nullptr : real_.get();
} catch (const std::runtime_error& error) {
  Log("error: the grammar cannot go on: " + absl::CHexEscape(error.what()));
  is_stuck_ = true;
  return nullptr;
}

LazyMask Grammar::Mask() { return std::bind_front(Ask, Next()); }

void Grammar::Accept(llama_token token) {
  // An end changes no grammar, and one that comes early, after an error, would abort the process.
  if (llama_vocab_is_eog(vocab_, token)) return;
  if (is_asked_) {
    unread_ = token;
  } else if (Next()) {
    llama_sampler_accept(real_.get(), token);
  }
  is_asked_ = false;
}

void Grammar::Apply(llama_token_data_array& array) {
  if (turn == Turn::kDrawnUnmasked && array.size == 1) {
    array.data[0].logit = -INFINITY;
    turn = Turn::kRefused;
    return;
  }
  if (turn != Turn::kRefused) turn = Turn::kMasked;
  if (Next()) return llama_sampler_apply(real_.get(), &array);
  for (llama_token_data& candidate : std::span(array.data, array.size)) candidate.logit = -INFINITY;
}

void Grammar::Reset() {
  unread_.reset();
  is_asked_ = is_stuck_ = false;
  llama_sampler_reset(real_.get());
}

namespace {

llama_sampler* StandIn(llama_sampler* real, const llama_vocab* vocab, const char* rules) {
  return real ? Wrapped<Grammar>::Make(new Grammar(real, vocab, rules)) : nullptr;
}

}  // namespace
}  // namespace kbt::preload

KBT_INTERPOSES llama_sampler* llama_sampler_init_grammar(const llama_vocab* vocab,
                                                         const char* rules, const char* root) {
  return kbt::preload::StandIn(KBT_REAL(llama_sampler_init_grammar)(vocab, rules, root), vocab,
                               rules);
}

KBT_INTERPOSES llama_sampler* llama_sampler_init_grammar_lazy_patterns(
    const llama_vocab* vocab, const char* rules, const char* root, const char** patterns,
    size_t pattern_count, const llama_token* tokens, size_t token_count) {
  return kbt::preload::StandIn(
      KBT_REAL(llama_sampler_init_grammar_lazy_patterns)(vocab, rules, root, patterns,
                                                         pattern_count, tokens, token_count),
      vocab, rules);
}
