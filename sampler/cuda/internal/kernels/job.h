// What the host and the kernels agree on.
//
// The kernels are written against a Team, which is a thread block: device/team.cuh makes one of
// CUB, and host/team.h of threads. A "block" is always 256 tokens.

#ifndef KBT_SAMPLER_CUDA_INTERNAL_KERNELS_JOB_H_
#define KBT_SAMPLER_CUDA_INTERNAL_KERNELS_JOB_H_

#include <cstddef>
#include <cstdint>

#include "sampler/cuda/call.h"
#include "sampler/internal/rules/noise.h"
#include "sampler/internal/rules/prefix_cuts.h"

// What is long or has many callers is a call, which keeps the kernels small and within their
// registers.
#ifdef __CUDACC__
#define KBT_DEVICE __device__ __forceinline__
#define KBT_DEVICE_CALL __device__ __noinline__
#define KBT_UNROLL _Pragma("unroll")
#define KBT_NO_UNROLL _Pragma("unroll 1")
#else
#define KBT_DEVICE inline
#define KBT_DEVICE_CALL
#define KBT_UNROLL
#define KBT_NO_UNROLL
#endif

namespace kbt::internal::gpu {

using experimental::cuda::Accepted;
using experimental::cuda::Outcome;
using experimental::cuda::Settings;

inline constexpr int kScanThreads = 128;
inline constexpr int kDrawThreads = 256;
inline constexpr int kBlockThreads = 8;  // This many neighbours share a block.

constexpr int BlocksOf(size_t tokens) { return static_cast<int>((tokens + kBlock - 1) / kBlock); }

enum class Logprob : uint8_t { kNone, kRaw, kTempered, kFinal };

// What a slot's Settings hold.
struct Request {
  uint64_t seed;
  uint64_t sequence;
  PrefixCuts cuts;
  int32_t columns;
  int32_t vocab_size;
  Logprob logprob = Logprob::kNone;

  // log2(e) / T for each of Summary's masses, or 0 if the scan is not to sum it.
  float top_p_scale = 0;
  float logprob_scale = 0;
};

static_assert(sizeof(Request) == sizeof(Settings));

// What the scan learns of a block. A mass is the float32 sum of exp((logit - top) / T).
struct Summary {
  Entry best;  // Its logit is +inf if the block has a bad one.
  float top_p_mass;
  float logprob_top;  // Not best.logit if the logprob is raw, which is before the mask.
  float logprob_mass;
};

// A checked SampleCall, with its matrix as plain numbers.
struct Job {
  experimental::cuda::SampleCall step;
  const char* logits;
  ptrdiff_t row_bytes;
  DType type;
  int32_t rows;
  int32_t columns;

  KBT_DEVICE const char* LogitsOf(int row) const { return logits + row * row_bytes; }
  KBT_DEVICE Summary* SummariesOf(int row) const {
    return static_cast<Summary*>(step.workspace) + ptrdiff_t{row} * BlocksOf(columns);
  }
};

// What is asked of one row. If `request` is null, nothing can be, and `outcome` says why.
struct Task {
  KBT_DEVICE static Task Of(const Job& job, int row) {
    const auto& step = job.step;
    const int32_t mask = step.mask_rows ? step.mask_rows[row] : step.masks ? row : -1;
    const int32_t slot = step.slots[row];
    if (slot < 0) return {Outcome::kSkipped};
    if (static_cast<size_t>(slot) >= step.slot_count) return {Outcome::kBadIndex};
    const auto* request = reinterpret_cast<const Request*>(step.settings + slot);
    if (request->columns != job.columns) return {Outcome::kWrongShape};
    if (mask < 0) return {Outcome::kDrawn, request};
    if (static_cast<size_t>(mask) >= step.mask_count) return {Outcome::kBadIndex};
    return {Outcome::kDrawn, request, step.masks + mask * step.mask_words};
  }

  Outcome outcome;
  const Request* request = nullptr;
  const uint32_t* mask = nullptr;
};

// Each returns null, or the cause of a failure. A job is Scan and then Draw.
const char* Enqueue(const Job& job);
const char* Enqueue(const Accepted& accepted);

// Where the job's pointers must point, as torch names it: "cuda" or "cpu".
const char* DeviceType();

}  // namespace kbt::internal::gpu

#endif  // KBT_SAMPLER_CUDA_INTERNAL_KERNELS_JOB_H_
