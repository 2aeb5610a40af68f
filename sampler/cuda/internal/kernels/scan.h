// The first kernel, and the one pass over the matrix: eight threads sum up each block.

#ifndef KBT_SAMPLER_CUDA_INTERNAL_KERNELS_SCAN_H_
#define KBT_SAMPLER_CUDA_INTERNAL_KERNELS_SCAN_H_

#include <cmath>
#include <functional>
#include <limits>

#include "sampler/cuda/internal/kernels/reader.h"

namespace kbt::internal::gpu {

// The block's highest logit, or +inf if it has NaN.
template <class Team>
KBT_DEVICE float TopOf(const Strip& strip) {
  float top = strip[0];
  KBT_UNROLL
  for (int i = 1; i < kStrip; ++i) top = Team::MaxOrNan(top, strip[i]);
  top = Team::ReduceBlock(top, [](float a, float b) { return Team::MaxOrNan(a, b); });
  return fminf(top, INFINITY);
}

// The block's lowest id with this logit.
template <class Team>
KBT_DEVICE Token IdOf(float logit, const Strip& strip, Token first) {
  int offset = kBlock;
  KBT_UNROLL
  for (int i = kStrip - 1; i >= 0; --i) offset = strip[i] == logit ? StripOffset(i) : offset;
  return Team::ReduceBlock(first + offset, [](Token a, Token b) { return a < b ? a : b; });
}

template <class Team>
KBT_DEVICE float MassOf(const Strip& strip, float top, float scale) {
  const float finite_top = fmaxf(top, std::numeric_limits<float>::lowest());
  return Team::ReduceBlock(strip.Mass<Team>(finite_top, scale), std::plus());
}

// `thread` counts along the row. Those past its end take part too, to keep their warps whole.
template <class Team, DType kType>
KBT_DEVICE void Scan(const Job& job, int row, int thread) {
  const int block = thread / kBlockThreads;
  const Token first = StripStart(block, thread % kBlockThreads);
  const PackedStrip<Team, kType> packed(job.LogitsOf(row), job.columns, first);
  const Task task = Task::Of(job, row);
  if (!task.request) return;
  const Request& request = *task.request;
  const Reader<Team> reader(job, row, task);
  const float top_p_scale = request.top_p_scale;
  const float logprob_scale = request.logprob_scale;
  const bool logprob_is_unmasked = request.logprob == Logprob::kRaw && reader.has_mask();

  Summary summary = {};
  Strip strip = packed.Unpack();
  reader.KillPadding(strip, first);
  if (logprob_is_unmasked) {
    summary.logprob_top = TopOf<Team>(strip);
    summary.logprob_mass = MassOf<Team>(strip, summary.logprob_top, logprob_scale);
  }
  reader.ApplyMask(strip, first);
  const float top = TopOf<Team>(strip);
  summary.best = {top, IdOf<Team>(top, strip, first)};
  if (top_p_scale > 0) summary.top_p_mass = MassOf<Team>(strip, top, top_p_scale);
  if (logprob_scale > 0 && !logprob_is_unmasked) {
    summary.logprob_top = top;
    summary.logprob_mass =
        logprob_scale == top_p_scale ? summary.top_p_mass : MassOf<Team>(strip, top, logprob_scale);
  }
  if (thread % kBlockThreads == 0 && block < reader.blocks()) job.SummariesOf(row)[block] = summary;
}

}  // namespace kbt::internal::gpu

#endif  // KBT_SAMPLER_CUDA_INTERNAL_KERNELS_SCAN_H_
