// A thread block, for the kernels. host/team.h has the same calls, and says what they do.

#ifndef KBT_SAMPLER_CUDA_DEVICE_TEAM_CUH_
#define KBT_SAMPLER_CUDA_DEVICE_TEAM_CUH_

#include <cuda_fp16.h>

#include <bit>
#include <cub/block/block_reduce.cuh>
#include <cub/block/block_scan.cuh>
#include <cub/warp/warp_reduce.cuh>

#include "sampler/cuda/kernels/job.h"

namespace kbt::internal::gpu {

struct DeviceTeam {
  static constexpr int kThreads = kTeamThreads;
  static constexpr int kWarp = kWarpThreads;
  static constexpr int kWarps = kThreads / kWarp;

  KBT_DEVICE int thread() const { return threadIdx.x; }
  KBT_DEVICE int warp() const { return thread() / kWarp; }
  KBT_DEVICE int lane() const { return thread() % kWarp; }

  KBT_DEVICE void Sync() { __syncthreads(); }

  // CUB gives the result to the first thread alone, and wants a barrier before its storage is
  // reused.
  template <class T, class Combine>
  KBT_DEVICE T Reduce(T value, Combine combine) {
    using Cub = cub::BlockReduce<T, kThreads>;
    __shared__ typename Cub::TempStorage storage;
    __shared__ cub::Uninitialized<T> result;
    value = Cub(storage).Reduce(value, combine);
    if (thread() == 0) result.Alias() = value;
    Sync();
    value = result.Alias();
    Sync();
    return value;
  }

  template <class Combine>
  KBT_DEVICE float ReduceWarp(float value, Combine combine) {
    using Cub = cub::WarpReduce<float>;
    __shared__ typename Cub::TempStorage storage[kWarps];
    value = Cub(storage[warp()]).Reduce(value, combine);
    __syncwarp();
    return __shfl_sync(0xFFFFFFFF, value, 0);
  }

  KBT_DEVICE uint32_t Ballot(bool vote) { return __ballot_sync(0xFFFFFFFF, vote); }
  KBT_DEVICE static int LowestBit(uint32_t bits) { return __ffs(bits) - 1; }

  KBT_DEVICE int ExclusiveSum(int value, int& total) {
    using Cub = cub::BlockScan<int, kThreads>;
    __shared__ typename Cub::TempStorage storage;
    Cub(storage).ExclusiveSum(value, value, total);
    Sync();
    return value;
  }

  template <class T>
  KBT_DEVICE static T LoadAligned(const void* from) {
    struct Words {
      uint4 words[sizeof(T) / 16];
    } loaded;
    for (size_t i = 0; i < sizeof(T) / 16; ++i)
      loaded.words[i] = __ldg(static_cast<const uint4*>(from) + i);
    return std::bit_cast<T>(loaded);
  }

  KBT_DEVICE static float FromFloat16(uint16_t bits) {
    return __half2float(__ushort_as_half(bits));
  }
};

}  // namespace kbt::internal::gpu

#endif  // KBT_SAMPLER_CUDA_DEVICE_TEAM_CUH_
