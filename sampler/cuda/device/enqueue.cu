// The kernels on a GPU.

#include <cuda_runtime.h>

#include "sampler/cuda/device/team.cuh"
#include "sampler/cuda/kernels/draw.h"

namespace kbt::internal::gpu {
namespace {

__global__ void __launch_bounds__(kTeamThreads) ScanKernel(const Job job) {
  DeviceTeam team;
  Scan(team, job, blockIdx.x, blockIdx.y);
}

// Two to a multiprocessor, so that an H100 takes 256 rows at once.
__global__ void __launch_bounds__(kTeamThreads, 2) DrawKernel(const Job job) {
  __shared__ ShortList<DeviceTeam> list;
  DeviceTeam team;
  Draw(team, job, blockIdx.x, list);
}

}  // namespace

const char* Enqueue(const Job& job, void* stream) {
  Job argument = job;
  void* arguments[] = {&argument};
  const auto on = static_cast<cudaStream_t>(stream);
  const dim3 scans(job.shape.rows, ScanTeamsPerRow<DeviceTeam>(job.shape));
  cudaError_t error = cudaLaunchKernel(ScanKernel, scans, kTeamThreads, arguments, 0, on);
  if (error == cudaSuccess)
    error = cudaLaunchKernel(DrawKernel, job.shape.rows, kTeamThreads, arguments, 0, on);
  return error == cudaSuccess ? nullptr : cudaGetErrorString(error);
}

const char* DeviceType() { return "cuda"; }

}  // namespace kbt::internal::gpu
