// `kbt-llama --head`: puts kbt's head into each of the program's graphs, and computes a row that
// was left out for whoever asks for it.

#ifndef KBT_SAMPLER_LLAMA_PRELOAD_HEAD_H_
#define KBT_SAMPLER_LLAMA_PRELOAD_HEAD_H_

namespace kbt::preload {

// Call it when a model is freed, since another may get its addresses.
void RetireHead();

}  // namespace kbt::preload

#endif  // KBT_SAMPLER_LLAMA_PRELOAD_HEAD_H_
