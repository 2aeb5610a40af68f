// llama.cpp's grammars, and its other samplers that forbid tokens, as kbt's masks.

#ifndef KBT_SAMPLER_LLAMA_PRELOAD_GRAMMAR_H_
#define KBT_SAMPLER_LLAMA_PRELOAD_GRAMMAR_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <span>

#include "sampler/llama/preload/host.h"
#include "sampler/logits.h"

namespace kbt::preload {

// Sets allowed[i] unless the sampler gives ids[i] the logit -inf. A null sampler allows none.
void Ask(llama_sampler* sampler, std::span<const llama_token> ids, std::span<uint8_t> allowed);

// Stands in for each grammar that the program makes.
class Grammar {
 public:
  static constexpr char kName[] = "grammar";

  Grammar(llama_sampler* owned, const llama_vocab* vocab, const char* rules);
  Grammar(const Grammar& other);

  // For the next token. It answers alike until the next call, even once that token is accepted, so
  // that the step's probabilities can still be worked out.
  LazyMask Mask();
  bool matches_only_text() const { return matches_only_text_; }

  void Accept(llama_token token);
  void Apply(llama_token_data_array& array);
  void Reset();

 private:
  struct Free {
    void operator()(llama_sampler* sampler) const { llama_sampler_free(sampler); }
  };

  llama_sampler* Next();  // Null if it is stuck.

  std::unique_ptr<llama_sampler, Free> real_;
  const llama_vocab* vocab_;
  bool matches_only_text_;
  bool is_stuck_ = false;
  bool is_asked_ = false;
  std::optional<llama_token> unread_;
};

// Left to itself, llama.cpp draws first, and masks the row only if the grammar refuses that token.
// Its cuts then see forbidden tokens. So a Grammar refuses any token that was drawn without it.
enum class Turn : uint8_t { kNew, kMasked, kDrawnUnmasked, kRefused };
inline thread_local Turn turn = Turn::kNew;

}  // namespace kbt::preload

#endif  // KBT_SAMPLER_LLAMA_PRELOAD_GRAMMAR_H_
