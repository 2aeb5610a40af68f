// A part of kbt_llama.h: one of llama.cpp's grammars as a mask.

#ifndef KBT_LLAMA_GRAMMAR_H_
#define KBT_LLAMA_GRAMMAR_H_

#include <algorithm>
#include <cmath>
#include <memory>
#include <stdexcept>
#include <vector>

#include "llama.h"

namespace kbt_llama {
namespace detail {

inline void AskGrammar(void* grammar, const int32_t* ids, size_t count, uint8_t* allowed) {
  std::vector<llama_token_data> candidates(count);
  for (size_t i = 0; i < count; ++i) candidates[i].id = ids[i];
  llama_token_data_array array = {candidates.data(), count, -1, false};
  llama_sampler_apply(static_cast<llama_sampler*>(grammar), &array);
  for (size_t i = 0; i < count; ++i) allowed[i] = candidates[i].logit != -INFINITY;
}

// A grammar aborts the process if it is made to accept a token that it does not allow.
inline bool AcceptIfAllowed(llama_sampler* grammar, llama_token token) {
  uint8_t allowed = 0;
  AskGrammar(grammar, &token, 1, &allowed);
  if (!allowed) return false;
#ifdef __cpp_exceptions
  try {
    llama_sampler_accept(grammar, token);
  } catch (const std::runtime_error&) {  // It allows some bad UTF-8, and throws on reading it.
    return false;
  }
#else
  llama_sampler_accept(grammar, token);
#endif
  return true;
}

// Owns a grammar, or none, and keeps it in step with an output that may be rewound or restarted.
class Grammar {
 public:
  Grammar() = default;
  Grammar(const Grammar& other)
      : sampler_(other.sampler_ ? llama_sampler_clone(other.get()) : nullptr), read_(other.read_) {}

  llama_sampler* get() const { return sampler_.get(); }

  void Adopt(llama_sampler* grammar) {
    sampler_.reset(grammar);
    read_.clear();
  }

  // False if the output breaks the grammar. A grammar cannot step back, so it reads again.
  bool Follow(const llama_token* output, size_t count, size_t vocab_size) {
    if (count < read_.size() || !std::equal(read_.begin(), read_.end(), output)) {
      llama_sampler_reset(get());
      read_.clear();
    }
    for (size_t i = read_.size(); i < count; ++i) {
      if (static_cast<size_t>(output[i]) >= vocab_size || !AcceptIfAllowed(get(), output[i]))
        return false;
      read_.push_back(output[i]);
    }
    return true;
  }

 private:
  struct Free {
    void operator()(llama_sampler* sampler) const { llama_sampler_free(sampler); }
  };

  std::unique_ptr<llama_sampler, Free> sampler_;
  std::vector<llama_token> read_;
};

}  // namespace detail
}  // namespace kbt_llama

#endif  // KBT_LLAMA_GRAMMAR_H_
