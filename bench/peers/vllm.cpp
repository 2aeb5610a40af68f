// The steps of vLLM's CPU sampler, in its order, with none of its Python. Where there is a choice,
// vLLM gets the faster one.

#include "bench/peers/vllm.h"

// Included, to reach the kernels that it keeps to itself.
#include "cpu/sampling_kernels.cpp"

void cpu_topk_topp_exact(torch::Tensor& logits, const std::optional<torch::Tensor>& k,
                         const std::optional<torch::Tensor>& p);

namespace {

// vLLM has torch.compile make these two passes.
void ApplyMinP(float* row, int64_t size, float min_p) {
  const float floor = torch::from_blob(row, {size}).amax().item<float>() + std::log(min_p);
#pragma omp simd
  for (int64_t i = 0; i < size; ++i) row[i] = row[i] < floor ? -INFINITY : row[i];
}

}  // namespace

int64_t VllmDraw(float* row, int64_t size, const VllmRequest* request, int64_t seed) {
  [[maybe_unused]] static const bool kOneThread = (at::set_num_threads(1), true);
  const c10::InferenceMode inference;
  int64_t token = 0;
  if (request->temperature == 0) {
    greedy_argmax_kernel(&token, row, 1, size);
    return token;
  }
  torch::Tensor logits = torch::from_blob(row, {1, size});
  if (request->logprobs > 0) logits.log_softmax(-1).topk(request->logprobs);
  if (request->temperature != 1) logits.div_(request->temperature);
  if (request->min_p > 0) ApplyMinP(row, size, request->min_p);
  std::optional<torch::Tensor> k;
  std::optional<torch::Tensor> p;
  if (request->top_k > 0) k = torch::full({1}, request->top_k, torch::kInt32);
  if (request->top_p < 1) p = torch::full({1}, request->top_p, torch::kFloat32);
  cpu_topk_topp_exact(logits, k, p);
  fused_gumbel_argmax_kernel(&token, row, &seed, 1, size);
  return token;
}
