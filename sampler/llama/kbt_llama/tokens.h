// A model's tokens, for kbt_llama.h, kbt-llama and Python. Declare llama.cpp's API first.

#ifndef KBT_LLAMA_TOKENS_H_
#define KBT_LLAMA_TOKENS_H_

#include <algorithm>
#include <cstdlib>
#include <string>
#include <vector>

namespace kbt_llama {
namespace detail {

// Given too little room, llama.cpp returns minus what it needs.
template <class ToPiece>
std::string PieceOf(const llama_vocab* vocab, llama_token id, ToPiece to_piece) {
  std::string piece(std::abs(to_piece(vocab, id, nullptr, 0, 0, true)), 0);
  to_piece(vocab, id, &piece[0], static_cast<int32_t>(piece.size()), 0, true);
  return piece;
}

// Writes up to `room` ids, and returns how many the text has.
inline size_t Tokenize(const llama_vocab* vocab, const char* text, size_t length, llama_token* ids,
                       size_t room) {
  return std::llabs(llama_tokenize(vocab, text, static_cast<int32_t>(length), ids,
                                   static_cast<int32_t>(room), false, false));
}

struct Tokens {
  explicit Tokens(const llama_vocab* vocab) {
    // Its address would keep kbt-llama's library from loading into a program that lacks it.
    const auto to_piece = [](const llama_vocab* v, llama_token id, char* to, int32_t room,
                             int32_t strip, bool special) {
      return llama_token_to_piece(v, id, to, room, strip, special);
    };
    for (llama_token id = 0, size = llama_vocab_n_tokens(vocab); id < size; ++id) {
      texts.push_back(PieceOf(vocab, id, to_piece));
      if (llama_vocab_is_eog(vocab, id)) ends.push_back(id);
    }
    const llama_token eos = llama_vocab_eos(vocab);
    end = eos >= 0 || ends.empty() ? std::max<llama_token>(eos, 0) : ends[0];
  }

  std::vector<std::string> texts;
  std::vector<llama_token> ends;
  llama_token end;  // For a text that has failed.
};

}  // namespace detail
}  // namespace kbt_llama

#endif  // KBT_LLAMA_TOKENS_H_
