// One step on a GPU. An engine would keep the buffers, and have the logits there already.

#include <cuda_runtime.h>

#include <iostream>
#include <vector>

#include "sampler/cuda/sample.h"

namespace gpu = kbt::experimental::cuda;

int main() {
  const float logits[] = {3, 1, 0.2f};
  kbt::Sampler sampler = kbt::Sampler::Create({.temperature = 1.7, .seed = 2}).value();
  struct Buffers {
    float logits[3];
    gpu::Result result;
    uint64_t plan[64];
    uint64_t workspace[64];
  }* device = nullptr;
  if (const cudaError_t error = cudaMalloc(&device, sizeof(Buffers))) {
    std::cerr << cudaGetErrorString(error) << '\n';
    return 1;
  }
  cudaMemcpy(device->logits, logits, sizeof(logits), cudaMemcpyHostToDevice);

  std::vector<std::byte> plan;
  absl::Status status = gpu::Prepare(std::vector{&sampler}, 3, std::nullopt, plan);
  cudaMemcpy(device->plan, plan.data(), plan.size(), cudaMemcpyHostToDevice);
  status.Update(gpu::Launch({.logits = {device->logits, 1, 3, kbt::DType::kFloat32},
                             .plan = device->plan,
                             .results = &device->result,
                             .workspace = device->workspace,
                             .workspace_bytes = sizeof(device->workspace)}));
  gpu::Result result = {};
  cudaMemcpy(&result, &device->result, sizeof(result), cudaMemcpyDeviceToHost);
  status.Update(gpu::Record(sampler, result).status());

  cudaFree(device);
  std::cout << status << ": token " << result.token << '\n';
  return status.ok() ? 0 : 1;
}
