// One of llama.cpp's grammars as a mask, for kbt_llama.h, kbt-llama and Python. Declare llama.cpp's
// API first.

#ifndef KBT_LLAMA_GRAMMAR_H_
#define KBT_LLAMA_GRAMMAR_H_

#include <cmath>
#include <stdexcept>
#include <string>
#include <vector>

#include "tokens.h"

namespace kbt_llama {
namespace detail {

// By address, since kbt-llama hides the first, and Python does not link llama.cpp.
struct GrammarCalls {
  decltype(&llama_sampler_apply) apply;
  decltype(&llama_sampler_accept) accept;
  decltype(&llama_sampler_reset) reset;
  decltype(&llama_sampler_clone) clone;
  decltype(&llama_sampler_free) free;
  decltype(&llama_token_to_piece) to_piece;
};

// Sets allowed[i] unless `apply` gives ids[i] the logit -inf.
template <class Apply>
void AskBy(Apply apply, const llama_token* ids, size_t count, uint8_t* allowed) {
  std::vector<llama_token_data> candidates(count);
  for (size_t i = 0; i < count; ++i) candidates[i].id = ids[i];
  llama_token_data_array array = {candidates.data(), count, -1, false};
  apply(array);
  for (size_t i = 0; i < count; ++i) allowed[i] = candidates[i].logit != -INFINITY;
}

class Grammar {
 public:
  Grammar(const GrammarCalls& calls, const llama_vocab* vocab, llama_sampler* owned)
      : calls_(calls), vocab_(vocab), sampler_(owned) {}
  Grammar(const Grammar& other)
      : calls_(other.calls_),
        vocab_(other.vocab_),
        sampler_(calls_.clone(other.sampler_)),
        is_after_lead_(other.is_after_lead_),
        is_stuck_(other.is_stuck_) {}
  Grammar& operator=(const Grammar&) = delete;
  ~Grammar() { calls_.free(sampler_); }

  // In UTF-8, the byte 80 never follows E0 or F0. llama.cpp allows it, and then fails on the
  // character.
  void Apply(llama_token_data_array& array) const {
    if (!is_stuck_) calls_.apply(sampler_, &array);
    for (size_t i = 0; (is_stuck_ || is_after_lead_) && i < array.size; ++i) {
      llama_token_data& token = array.data[i];
      if (is_stuck_ ||
          (token.logit != -INFINITY && PieceOf(vocab_, token.id, calls_.to_piece)[0] == '\x80'))
        token.logit = -INFINITY;
    }
  }

  void Ask(const llama_token* ids, size_t count, uint8_t* allowed) const {
    AskBy([this](llama_token_data_array& array) { Apply(array); }, ids, count, allowed);
  }

  // False if the grammar cannot go on, and then it allows nothing. An end of generation that it
  // does not allow would abort the process.
  bool Accept(llama_token token) {
    if (is_stuck_) return false;
    const std::string piece = PieceOf(vocab_, token, calls_.to_piece);
    is_after_lead_ = !piece.empty() && (piece.back() == '\xE0' || piece.back() == '\xF0');
#ifdef __cpp_exceptions
    try {
      calls_.accept(sampler_, token);
    } catch (const std::runtime_error&) {
      is_stuck_ = true;
    }
#else
    calls_.accept(sampler_, token);
#endif
    return !is_stuck_;
  }

  void Reset() {
    is_after_lead_ = is_stuck_ = false;
    calls_.reset(sampler_);
  }

 private:
  GrammarCalls calls_;
  const llama_vocab* vocab_;
  llama_sampler* sampler_;
  bool is_after_lead_ = false;
  bool is_stuck_ = false;
};

}  // namespace detail
}  // namespace kbt_llama

#endif  // KBT_LLAMA_GRAMMAR_H_
