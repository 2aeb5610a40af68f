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
  torch::Tensor logits = torch::from_blob(row, {1, size});
  if (request->logprobs > 0) logits.log_softmax(-1).topk(request->logprobs);
  if (request->temperature != 0 && request->temperature != 1) logits.div_(request->temperature);
  if (request->min_p > 0) ApplyMinP(row, size, request->min_p);
  std::optional<torch::Tensor> k;
  std::optional<torch::Tensor> p;
  if (request->top_k > 0) k = torch::full({1}, request->top_k, torch::kInt32);
  if (request->top_p < 1) p = torch::full({1}, request->top_p, torch::kFloat32);
  if (k || p) cpu_topk_topp_exact(logits, k, p);
  // Its runner calls this for greedy requests too.
  static const torch::Tensor kZero = torch::zeros({1}, torch::kInt64);
  static const torch::Tensor kTemperature = torch::ones({1}, torch::kFloat32);
  static const torch::Tensor kSeed = torch::zeros({1}, torch::kInt64);
  *kTemperature.data_ptr<float>() = request->temperature;
  *kSeed.data_ptr<int64_t>() = seed;
  return *gumbel_sample_cpu(logits, kZero, kTemperature, kSeed, kZero, /*apply_temperature=*/false,
                            /*is_drafting=*/false, /*use_fp64=*/false)
              .data_ptr<int64_t>();
}
