#include "sampler/internal/state/seed.h"

#ifndef _WIN32
#include <pthread.h>
#include <unistd.h>
#endif

#include <chrono>
#include <random>

#include "sampler/internal/rules/noise.h"

namespace kbt::internal {
namespace {

// Only a new child writes this, while it has one thread.
uint64_t shift_of_process = 0;

uint64_t SystemSeed() {
#ifndef _WIN32
  [[maybe_unused]] static const int watches_forks = pthread_atfork(nullptr, nullptr, [] {
    // Process ids are reused, but not within one tick of the clock.
    const auto now = std::chrono::steady_clock::now().time_since_epoch();
    shift_of_process = Word(Word(shift_of_process, getpid()), now.count());
  });
#endif
#if defined(__linux__) && !defined(__ANDROID__)
  // libstdc++'s random_device uses RDSEED, which takes longer than making a sampler.
  if (uint64_t seed; getentropy(&seed, sizeof(seed)) == 0) return seed;
#endif
  std::random_device device;
  return std::uniform_int_distribution<uint64_t>()(device);
}

}  // namespace

Seed::Seed(std::optional<uint64_t> given)
    : base_(given ? *given : SystemSeed()), is_given_(given.has_value()) {}

uint64_t Seed::value() const { return is_given_ ? base_ : base_ + shift_of_process; }

void Seed::Restore(uint64_t value) { base_ = is_given_ ? value : value - shift_of_process; }

}  // namespace kbt::internal
