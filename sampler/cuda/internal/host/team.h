// A thread block made of real threads, so that the kernels run under the sanitizers with no GPU.

#ifndef KBT_SAMPLER_CUDA_INTERNAL_HOST_TEAM_H_
#define KBT_SAMPLER_CUDA_INTERNAL_HOST_TEAM_H_

#include <atomic>
#include <barrier>
#include <bit>
#include <cmath>
#include <cstring>
#include <deque>
#include <functional>
#include <memory>
#include <thread>
#include <vector>

#include "sampler/cuda/internal/kernels/job.h"

namespace kbt::internal::gpu {

// Every thread of the team must make a call that joins them.
template <int kSize>
class HostTeam {
 public:
  static constexpr int kThreads = kSize;

  // Runs `body` on each thread of a new team.
  static void Run(const std::function<void()>& body) {
    Common common;
    for (int i = 0; i < kThreads; i += kBlockThreads) common.blocks.emplace_back(kBlockThreads);
    std::vector<std::jthread> threads(kThreads);
    for (int i = 0; i < kThreads; ++i) {
      threads[i] = std::jthread([&, i] {
        common_ = &common;
        thread_ = i;
        body();
      });
    }
  }

  static int thread() { return thread_; }

  // What any thread wrote before this, all see after it.
  static void Sync() { common_->all.arrive_and_wait(); }

  // Every thread gets the result. It implies Sync.
  template <class T, class Combine>
  static T Reduce(T value, Combine combine) {
    return Fold(value, combine, common_->all, 0, kThreads);
  }

  // Among the threads that share a block of tokens.
  template <class T, class Combine>
  static T ReduceBlock(T value, Combine combine) {
    const int block = thread_ / kBlockThreads;
    return Fold(value, combine, common_->blocks[block], block * kBlockThreads, kBlockThreads);
  }

  // The sum over the threads before this one. It implies Sync.
  static uint64_t ExclusiveSum(uint64_t value, uint64_t& total) {
    total = Reduce(value, std::plus());
    return Fold(value, std::plus(), common_->all, 0, thread_ + 1) - value;
  }

  // Atomic, in shared memory. They order no other access.
  static int FetchAdd(int& sum, int value) {
    return std::atomic_ref(sum).fetch_add(value, std::memory_order_relaxed);
  }
  static void Add(uint64_t& sum, uint64_t value) {
    std::atomic_ref(sum).fetch_add(value, std::memory_order_relaxed);
  }

  // From memory that no kernel of the job writes.
  template <class T>
  static T Load(const T* from) {
    T value;
    std::memcpy(&value, from, sizeof(T));
    return value;
  }
  static void Load16Bytes(const void* aligned, uint32_t* to) {
    std::memcpy(to, std::assume_aligned<16>(static_cast<const char*>(aligned)), 16);
  }
  static void Prefetch(const void* /*from*/) {}

  static int LowestBit(uint32_t bits) { return std::countr_zero(bits); }
  static int CountBits(uint32_t bits) { return std::popcount(bits); }

  static float FromFloat16(uint16_t bits) { return Logits(&bits, 1, DType::kFloat16)[0]; }
  static float MaxOrNan(float a, float b) { return std::isnan(a) || a > b ? a : b; }

  // A GPU's is off by 2 ulp, and flushes a subnormal result to 0.
  static float Exp2(float x) { return std::exp2(x); }
  // A GPU's is off by 3.7e-7 between 0.5 and 2, and by 3 ulp elsewhere.
  static float Log(float x) { return std::log(x); }

 private:
  struct Common {
    std::barrier<> all{kThreads};
    std::deque<std::barrier<>> blocks;
    std::vector<const void*> values = std::vector<const void*>(kThreads);
  };

  template <class T, class Combine>
  static T Fold(const T& value, Combine combine, std::barrier<>& barrier, int first, int count) {
    const auto of = [&](int thread) { return *static_cast<const T*>(common_->values[thread]); };
    common_->values[thread_] = &value;
    barrier.arrive_and_wait();
    T result = of(first);
    for (int i = 1; i < count; ++i) result = combine(result, of(first + i));
    barrier.arrive_and_wait();
    return result;
  }

  static inline thread_local Common* common_ = nullptr;
  static inline thread_local int thread_ = 0;
};

}  // namespace kbt::internal::gpu

#endif  // KBT_SAMPLER_CUDA_INTERNAL_HOST_TEAM_H_
