// The first kernel, and the one pass over the matrix: each warp sums up one block of one row.

#ifndef KBT_SAMPLER_CUDA_KERNELS_SCAN_H_
#define KBT_SAMPLER_CUDA_KERNELS_SCAN_H_

#include <cmath>

#include "sampler/cuda/kernels/reader.h"

namespace kbt::internal::gpu {

// Of Summary::mass, relatively. The levels that count are above -6, and each is off by three
// roundings; expf is off by 2 ulp; and a sum has at most 256 terms.
inline constexpr double kMassError = 2e-5;

// Whether top-p sees the whole row, at a temperature that float32 can work with.
constexpr bool HasRoughMass(const PrefixCuts& cuts) {
  return cuts.top_p_temperature >= 1e-30 && cuts.top_p_temperature <= 1e30 &&
         !cuts.top_p_follows_top_k && !cuts.top_p_follows_min_p;
}

template <class Team>
constexpr int ScanTeamsPerRow(Shape shape) {
  return (BlocksOf(shape.columns) + Team::kWarps - 1) / Team::kWarps;
}

template <class Team>
KBT_DEVICE void Scan(Team& team, const Job& job, int row, int part) {
  if (!job.FitsPlan()) return;
  const auto reader = Reader<Team>::Edited(job, row);
  const int block = part * Team::kWarps + team.warp();
  if (block >= reader.blocks()) return;

  constexpr int kOctets = kBlock / kOctet / Team::kWarp;  // One, on a GPU.
  Octet octets[kOctets];
  float top = kDead;
  for (int i = 0; i < kOctets; ++i) {
    octets[i] =
        reader.Read(block * static_cast<int>(kBlock) + (i * Team::kWarp + team.lane()) * kOctet);
    for (const float logit : octets[i].logits) top = fmaxf(top, logit);
  }
  top = team.ReduceWarp(top, [](float a, float b) { return fmaxf(a, b); });

  float mass = 0;
  const PrefixCuts& cuts = job.RequestOf(row).cuts;
  if (HasRoughMass(cuts) && top > kDead) {
    const float coldness = 1 / static_cast<float>(cuts.top_p_temperature);
    for (const Octet& octet : octets) {
      for (const float logit : octet.logits) mass += expf((logit - top) * coldness);
    }
    mass = team.ReduceWarp(mass, [](float a, float b) { return a + b; });
  }
  if (team.lane() == 0) job.SummariesOf(row)[block] = {top, mass, 0};
}

}  // namespace kbt::internal::gpu

#endif  // KBT_SAMPLER_CUDA_KERNELS_SCAN_H_
