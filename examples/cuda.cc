// One step on a GPU. An engine would keep the buffers, and have the logits there already.

#include <cuda_runtime.h>

#include <iostream>

#include "sampler/cuda/slots.h"

namespace gpu = kbt::experimental::cuda;

int main() {
  const kbt::Sampler sampler = kbt::Sampler::Create({.temperature = 1.7, .seed = 2}).value();
  struct Buffers {
    gpu::PackedSampler slot;
    float logits[3] = {3, 1, 0.2f};
    int32_t slot_of_row = 0;
    int64_t token = 0;
    gpu::Outcome outcome = gpu::Outcome::kSkipped;
    uint64_t workspace[8] = {};
  } host = {gpu::Pack(sampler, 3).value()}, *device = nullptr;
  if (const cudaError_t error = cudaMalloc(&device, sizeof(Buffers))) {
    std::cerr << cudaGetErrorString(error) << '\n';
    return 1;
  }
  cudaMemcpy(device, &host, sizeof(Buffers), cudaMemcpyHostToDevice);
  const absl::Status status = gpu::Sample({.logits = {device->logits, 1, 3, kbt::DType::kFloat32},
                                           .slots = &device->slot_of_row,
                                           .settings = &device->slot.settings,
                                           .digests = &device->slot.digest,
                                           .slot_count = 1,
                                           .tokens = &device->token,
                                           .outcomes = &device->outcome,
                                           .workspace = device->workspace,
                                           .workspace_bytes = sizeof(device->workspace)});
  cudaMemcpy(&host, device, sizeof(Buffers), cudaMemcpyDeviceToHost);
  cudaFree(device);
  std::cout << status << ": token " << host.token << '\n';
  return status.ok() && host.outcome == gpu::Outcome::kDrawn ? 0 : 1;
}
