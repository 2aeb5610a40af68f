// The kernels on the host, for tests. The job is done when Enqueue returns.

#include <cstdlib>
#include <memory>

#include "sampler/cuda/internal/host/team.h"
#include "sampler/cuda/internal/kernels/advance.h"
#include "sampler/cuda/internal/kernels/draw.h"
#include "sampler/cuda/internal/kernels/scan.h"

namespace kbt::internal::gpu {
namespace {

template <class Team>
void RunJob(const Job& job) {
  const auto shared = std::make_unique_for_overwrite<SharedMemory<Team>>();
  const int threads = BlocksOf(job.columns) * kBlockThreads;
  Team::Run([&] {
    for (int row = 0; row < job.rows; ++row) {
      for (int first = 0; first < threads; first += Team::kThreads) {
        WithType(job.type,
                 [&]<DType kType>() { Scan<Team, kType>(job, row, first + Team::thread()); });
      }
    }
    Team::Sync();
    for (int row = 0; row < job.rows; ++row) Draw(job, row, *shared);
  });
}

}  // namespace

const char* Enqueue(const Job& job) {
  // A barrier among hundreds of threads takes milliseconds, so most tests make do with eight.
  if (std::getenv("KBT_FULL_TEAMS")) {
    RunJob<HostTeam<kDrawThreads>>(job);
  } else {
    RunJob<HostTeam<kBlockThreads>>(job);
  }
  return nullptr;
}

const char* Enqueue(const Accepted& accepted) {
  for (size_t row = 0; row < accepted.rows; ++row) Advance(accepted, row);
  return nullptr;
}

const char* DeviceType() { return "cpu"; }

}  // namespace kbt::internal::gpu
