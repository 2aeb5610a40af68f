// The kernels on the host, for tests. The job is done when Enqueue returns.

#include <cstdlib>
#include <memory>

#include "sampler/cuda/host/team.h"
#include "sampler/cuda/kernels/draw.h"

namespace kbt::internal::gpu {
namespace {

template <class Team>
void RunJob(const Job& job) {
  Team::Run([&](Team& team) {
    for (int row = 0; row < job.shape.rows; ++row) {
      for (int part = 0; part < ScanTeamsPerRow<Team>(job.shape); ++part)
        Scan(team, job, row, part);
    }
  });
  const auto list = std::make_unique_for_overwrite<ShortList<Team>>();
  Team::Run([&](Team& team) {
    for (int row = 0; row < job.shape.rows; ++row) Draw(team, job, row, *list);
  });
}

}  // namespace

const char* Enqueue(const Job& job, void* /*stream*/) {
  // A barrier among hundreds of threads takes milliseconds, so most tests make do with four.
  if (std::getenv("KBT_FULL_TEAMS")) {
    RunJob<HostTeam<kTeamThreads, kWarpThreads>>(job);
  } else {
    RunJob<HostTeam<4, 2>>(job);
  }
  return nullptr;
}

const char* DeviceType() { return "cpu"; }

}  // namespace kbt::internal::gpu
