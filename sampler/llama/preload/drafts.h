// Has each slot's drafter draw with that slot's sampler, and chooses the length of its draft.
//
// No call of llama.cpp names both a sequence and its sampler, so kbt infers that link, or *tie*. A
// sequence's sampler is the first to draw after the sequence begins. Its drafter's sampler is the
// next unknown one to draw during a draft. A wrong tie costs speed, but never changes a token.

#ifndef KBT_SAMPLER_LLAMA_PRELOAD_DRAFTS_H_
#define KBT_SAMPLER_LLAMA_PRELOAD_DRAFTS_H_

#include <cstdint>
#include <functional>
#include <optional>

#include "sampler/llama/preload/llama_api.h"
#include "sampler/llama/preload/text.h"

namespace kbt::preload::drafts {

// The start of llama.cpp's private common_speculative_draft_params. kbt writes to it only if `last`
// is the token that the sequence's sampler took last.
struct Parameters {
  bool drafting;
  int32_t longest;  // 0 or less is no limit.
  int32_t position;
  llama_token last;
};

// common.cc calls these as the program drafts, decodes and accepts.
void Begin(void* drafters, int32_t sequence);
void Draft(void* drafters, const std::function<Parameters&(int32_t)>& parameters_of,
           const std::function<void()>& draft);
void Reread(const std::function<void()>& reread);  // The draft model reads the target's batch.
void Verified(int32_t sequence, size_t accepted);
void Report();

// Ties a slot's sampler to its sequence. A copy, which the server may restore, keeps the same tie.
class Tie {
 public:
  Tie() = default;
  Tie(const Tie& other) : sequence_(other.sequence_) {}
  ~Tie();

  void TargetDraws(Text& text);

  // For a drafter's slot. `is_dropped` asks the drafter to stop without this token.
  struct Proposed {
    Token token;
    bool is_dropped;
  };
  std::optional<Proposed> Propose(Logits row);  // Nothing if there is no tie to trust.
  void DrafterAccepts();

  bool HasProposed() const;  // For a target's slot: whether its draft shares its noise.

 private:
  int32_t sequence_ = -1;
};

}  // namespace kbt::preload::drafts

#endif  // KBT_SAMPLER_LLAMA_PRELOAD_DRAFTS_H_
