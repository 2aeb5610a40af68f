// A thread block made of real threads, so that the kernels run under the sanitizers with no GPU.

#ifndef KBT_SAMPLER_CUDA_HOST_TEAM_H_
#define KBT_SAMPLER_CUDA_HOST_TEAM_H_

#include <barrier>
#include <bit>
#include <cstring>
#include <deque>
#include <functional>
#include <memory>
#include <thread>
#include <vector>

#include "sampler/logits.h"

namespace kbt::internal::gpu {

// Every thread of the team, or for ReduceWarp and Ballot of the warp, must make a call that joins
// them.
template <int kSize, int kWarpSize>
class HostTeam {
 public:
  static constexpr int kThreads = kSize;
  static constexpr int kWarp = kWarpSize;
  static constexpr int kWarps = kThreads / kWarp;

  // Runs `body` on each thread of a new team.
  static void Run(const std::function<void(HostTeam&)>& body) {
    Common common;
    for (int i = 0; i < kWarps; ++i) common.warps.emplace_back(kWarp);
    std::vector<std::jthread> threads(kThreads);
    for (int i = 0; i < kThreads; ++i) {
      threads[i] = std::jthread([&, i] {
        HostTeam team(common, i);
        body(team);
      });
    }
  }

  int thread() const { return thread_; }
  int warp() const { return thread_ / kWarp; }
  int lane() const { return thread_ % kWarp; }

  // What any thread wrote before this, all see after it.
  void Sync() { common_.all.arrive_and_wait(); }

  // Every thread gets the result. It implies Sync.
  template <class T, class Combine>
  T Reduce(T value, Combine combine) {
    return Fold(value, combine, common_.all, 0, kThreads);
  }

  template <class T, class Combine>
  T ReduceWarp(T value, Combine combine) {
    return Fold(value, combine, common_.warps[warp()], warp() * kWarp, kWarp);
  }

  // A bit for each lane of the warp.
  uint32_t Ballot(bool vote) { return ReduceWarp(uint32_t{vote} << lane(), std::bit_or()); }
  static int LowestBit(uint32_t bits) { return std::countr_zero(bits); }

  // The sum over the threads before this one. It implies Sync.
  int ExclusiveSum(int value, int& total) {
    total = Reduce(value, std::plus());
    return Fold(value, std::plus(), common_.all, 0, thread_ + 1) - value;
  }

  // From a multiple of 16 bytes.
  template <class T>
  static T LoadAligned(const void* from) {
    T value;
    std::memcpy(&value, __builtin_assume_aligned(from, 16), sizeof(T));
    return value;
  }

  static float FromFloat16(uint16_t bits) { return Logits(&bits, 1, DType::kFloat16)[0]; }

 private:
  struct Common {
    std::barrier<> all{kThreads};
    std::deque<std::barrier<>> warps;
    std::vector<const void*> values = std::vector<const void*>(kThreads);
  };

  HostTeam(Common& common, int thread) : common_(common), thread_(thread) {}

  template <class T, class Combine>
  T Fold(const T& value, Combine combine, std::barrier<>& barrier, int first, int count) {
    const auto of = [&](int thread) { return *static_cast<const T*>(common_.values[thread]); };
    common_.values[thread_] = &value;
    barrier.arrive_and_wait();
    T result = of(first);
    for (int i = 1; i < count; ++i) result = combine(result, of(first + i));
    barrier.arrive_and_wait();
    return result;
  }

  Common& common_;
  int thread_;
};

}  // namespace kbt::internal::gpu

#endif  // KBT_SAMPLER_CUDA_HOST_TEAM_H_
