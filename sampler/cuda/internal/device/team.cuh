// A thread block, for the kernels. host/team.h has the same calls, and says what they do.

#ifndef KBT_SAMPLER_CUDA_INTERNAL_DEVICE_TEAM_CUH_
#define KBT_SAMPLER_CUDA_INTERNAL_DEVICE_TEAM_CUH_

#include <cuda_fp16.h>

#include <cub/block/block_reduce.cuh>
#include <cub/block/block_scan.cuh>

#include "sampler/cuda/internal/kernels/job.h"

namespace kbt::internal::gpu {

template <int kSize>
struct DeviceTeam {
  static constexpr int kThreads = kSize;

  KBT_DEVICE static int thread() { return threadIdx.x; }
  KBT_DEVICE static void Sync() { __syncthreads(); }

  // CUB gives the result to the first thread alone. The second barrier guards its storage and ours.
  template <class T, class Combine>
  KBT_DEVICE static T Reduce(T value, Combine combine) {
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

  template <class T, class Combine>
  KBT_DEVICE static T ReduceBlock(T value, Combine combine) {
    KBT_UNROLL
    for (int distance = 1; distance < kBlockThreads; distance *= 2)
      value = combine(value, __shfl_xor_sync(0xFFFFFFFF, value, distance));
    return value;
  }

  KBT_DEVICE static uint64_t ExclusiveSum(uint64_t value, uint64_t& total) {
    using Cub = cub::BlockScan<uint64_t, kThreads, cub::BLOCK_SCAN_WARP_SCANS>;
    __shared__ typename Cub::TempStorage storage;
    Cub(storage).ExclusiveSum(value, value, total);
    Sync();
    return value;
  }

  KBT_DEVICE static int FetchAdd(int& sum, int value) { return atomicAdd(&sum, value); }

  // By halves, since shared memory has 64-bit addition only as a compare-and-swap loop.
  KBT_DEVICE static void Add(uint64_t& sum, uint64_t value) {
    auto* halves = reinterpret_cast<uint32_t*>(&sum);
    const auto low = static_cast<uint32_t>(value);
    const bool carries = atomicAdd(halves, low) + low < low;
    if (const uint32_t high = (value >> 32) + carries) atomicAdd(halves + 1, high);
  }

  template <class T>
  KBT_DEVICE static T Load(const T* from) {
    return __ldg(from);
  }
  KBT_DEVICE static void Load16Bytes(const void* from, uint32_t* to) {
    const uint4 words = __ldg(static_cast<const uint4*>(from));
    to[0] = words.x, to[1] = words.y, to[2] = words.z, to[3] = words.w;
  }
  KBT_DEVICE static void Prefetch(const void* from) {
    asm volatile("prefetch.L2 [%0];" ::"l"(from));
  }

  KBT_DEVICE static int LowestBit(uint32_t bits) { return __ffs(bits) - 1; }
  KBT_DEVICE static int CountBits(uint32_t bits) { return __popc(bits); }

  KBT_DEVICE static float FromFloat16(uint16_t bits) {
    return __half2float(__ushort_as_half(bits));
  }
  KBT_DEVICE static float MaxOrNan(float a, float b) {
    asm("max.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
    return a;
  }
  KBT_DEVICE static float Exp2(float x) {
    asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
    return x;
  }
  KBT_DEVICE static float Log(float x) { return __logf(x); }
};

}  // namespace kbt::internal::gpu

#endif  // KBT_SAMPLER_CUDA_INTERNAL_DEVICE_TEAM_CUH_
