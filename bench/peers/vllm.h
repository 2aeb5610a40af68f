// vLLM's CPU kernels behind one C call. bench/peers/vllm builds vllm.cpp with them.

#ifndef KBT_BENCH_PEERS_VLLM_H_
#define KBT_BENCH_PEERS_VLLM_H_

#include <cstdint>

struct VllmRequest {
  float temperature;
  float min_p;
  float top_p;
  int32_t top_k;  // 0 is off.
  int64_t logprobs;
};

// Overwrites the row, as vLLM does.
extern "C" int64_t VllmDraw(float* row, int64_t size, const VllmRequest* request, int64_t seed);

#endif  // KBT_BENCH_PEERS_VLLM_H_
