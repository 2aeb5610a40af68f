// The kernels on a GPU.

#include <cuda_runtime.h>

#include "sampler/cuda/internal/device/team.cuh"
#include "sampler/cuda/internal/kernels/advance.h"
#include "sampler/cuda/internal/kernels/draw.h"
#include "sampler/cuda/internal/kernels/scan.h"

namespace kbt::internal::gpu {
namespace {

template <DType kType>
__global__ void __launch_bounds__(kScanThreads) ScanKernel(const Job job) {
  Scan<DeviceTeam<kScanThreads>, kType>(job, blockIdx.x, blockIdx.y * kScanThreads + threadIdx.x);
}

// Two to a multiprocessor, so that an H100 takes 256 rows at once.
__global__ void __launch_bounds__(kDrawThreads, 2) DrawKernel(const Job job) {
  __shared__ SharedMemory<DeviceTeam<kDrawThreads>> shared;
  Draw(job, blockIdx.x, shared);
}

constexpr int kAdvanceThreads = 128;

__global__ void AdvanceKernel(const Accepted accepted) {
  const size_t row = blockIdx.x * kAdvanceThreads + threadIdx.x;
  if (row < accepted.rows) Advance(accepted, row);
}

template <class Argument>
const char* Launch(void (*kernel)(Argument), dim3 teams, int threads, Argument argument,
                   void* stream) {
  void* arguments[] = {&argument};
  const cudaError_t error =
      cudaLaunchKernel(kernel, teams, threads, arguments, 0, static_cast<cudaStream_t>(stream));
  return error == cudaSuccess ? nullptr : cudaGetErrorString(error);
}

}  // namespace

const char* Enqueue(const Job& job) {
  void* const stream = job.step.stream;
  const auto scan = job.type == DType::kBFloat16  ? ScanKernel<DType::kBFloat16>
                    : job.type == DType::kFloat16 ? ScanKernel<DType::kFloat16>
                                                  : ScanKernel<DType::kFloat32>;
  const int threads = BlocksOf(job.columns) * kBlockThreads;
  const dim3 teams(job.rows, (threads + kScanThreads - 1) / kScanThreads);
  const char* error = Launch(scan, teams, kScanThreads, job, stream);
  return error ? error : Launch(DrawKernel, job.rows, kDrawThreads, job, stream);
}

const char* Enqueue(const Accepted& accepted) {
  const dim3 teams((accepted.rows + kAdvanceThreads - 1) / kAdvanceThreads);
  return Launch(AdvanceKernel, teams, kAdvanceThreads, accepted, accepted.stream);
}

const char* DeviceType() { return "cuda"; }

}  // namespace kbt::internal::gpu
