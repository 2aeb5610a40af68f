// kbt takes the whole draw, from the row where it lies.
//
// llama.cpp would copy the row into an array of candidates, and apply the reasoning budget, the
// grammar and the chain to it. While a WholeDraw lives, llama.cpp is told that a backend sampler
// has left one candidate. Each sampler that it applies to that array is only noted, as a mask, and
// when it applies the chain, kbt draws.

#ifndef KBT_SAMPLER_LLAMA_PRELOAD_WHOLE_DRAW_H_
#define KBT_SAMPLER_LLAMA_PRELOAD_WHOLE_DRAW_H_

#include "sampler/llama/preload/slot_sampler.h"

namespace kbt::preload {

class WholeDraw {
 public:
  // It does nothing unless kbt ends the chain, and no backend sampler has chosen the token.
  WholeDraw(llama_sampler* chain, llama_context* context, int32_t index);
  WholeDraw(const WholeDraw&) = delete;
  ~WholeDraw() { current = nullptr; }

  void Apply(llama_sampler* sampler, llama_token_data_array& array);

  static inline thread_local WholeDraw* current = nullptr;

 private:
  std::vector<uint32_t> MaskOf(llama_sampler* sampler) const;

  llama_sampler* chain_;
  SlotSampler* slot_;
  size_t columns_ = 0;
  MaskedRow row_;
};

}  // namespace kbt::preload

#endif  // KBT_SAMPLER_LLAMA_PRELOAD_WHOLE_DRAW_H_
