// llama.cpp's grammars as kbt's masks, in the order of calls that its programs make.

#ifndef KBT_SAMPLER_LLAMA_PRELOAD_GRAMMAR_H_
#define KBT_SAMPLER_LLAMA_PRELOAD_GRAMMAR_H_

#include <cstdint>
#include <optional>

#include "sampler/llama/preload/host.h"
#include "sampler/logits.h"

// It needs llama_api.h.
#include "sampler/llama/kbt_llama/grammar.h"

namespace kbt::preload {

// Stands in for each grammar that the program makes.
class Grammar {
 public:
  static constexpr char kName[] = "grammar";

  Grammar(llama_sampler* owned, const llama_vocab* vocab, const char* rules);

  // For the next token. It answers alike until the next call, even once that token is accepted, so
  // that the step's probabilities can still be worked out.
  LazyMask Mask();
  bool matches_only_text() const { return matches_only_text_; }

  void Accept(llama_token token);
  void Apply(llama_token_data_array& array);
  void Reset();

 private:
  kbt_llama::detail::Grammar& Next();  // Once it has read every token.

  kbt_llama::detail::Grammar real_;
  const llama_vocab* vocab_;
  bool matches_only_text_;
  bool is_asked_ = false;
  std::optional<llama_token> unread_;
};

// Left to itself, llama.cpp draws first, and masks the row only if the grammar refuses that token.
// Its cuts then see forbidden tokens. So a Grammar refuses any token that was drawn without it.
enum class Turn : uint8_t { kNew, kMasked, kDrawnUnmasked, kRefused };
inline thread_local Turn turn = Turn::kNew;

}  // namespace kbt::preload

#endif  // KBT_SAMPLER_LLAMA_PRELOAD_GRAMMAR_H_
