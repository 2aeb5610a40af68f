#include "sampler/llama/preload/grammar.h"

#include <cmath>
#include <utility>

#include "sampler/llama/preload/prefixes.h"

namespace kbt::preload {

Grammar::Grammar(llama_sampler* owned, const llama_vocab* vocab, const char* rules)
    : real_({KBT_REAL(llama_sampler_apply), KBT_REAL(llama_sampler_accept),
             KBT_REAL(llama_sampler_reset), KBT_REAL(llama_sampler_clone),
             KBT_REAL(llama_sampler_free), KBT_REAL(llama_token_to_piece)},
            vocab, owned),
      vocab_(vocab),
      matches_only_text_(rules && MatchesOnlyText(rules)) {}

kbt_llama::detail::Grammar& Grammar::Next() {
  is_asked_ = true;
  if (const auto token = std::exchange(unread_, {}); token && !real_.Accept(*token))
    Log("error: the grammar cannot go on after token " + std::to_string(*token));
  return real_;
}

LazyMask Grammar::Mask() {
  return [&real = Next()](std::span<const Token> ids, std::span<uint8_t> allowed) {
    real.Ask(ids.data(), ids.size(), allowed.data());
  };
}

void Grammar::Accept(llama_token token) {
  // Skip end tokens. They change no grammar, and llama.cpp aborts on one that comes early, as it
  // does after an error.
  if (llama_vocab_is_eog(vocab_, token)) return;
  if (is_asked_) {
    unread_ = token;
  } else {
    Next().Accept(token);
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
  Next().Apply(array);
}

void Grammar::Reset() {
  unread_.reset();
  is_asked_ = false;
  real_.Reset();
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
