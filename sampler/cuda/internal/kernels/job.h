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
using experimental::cuda::Result;
using experimental::cuda::Settings;

inline constexpr int kScanThreads = 128;
inline constexpr int kDrawThreads = 256;
inline constexpr int kBlockThreads = 8;  // This many neighbours share a block.

constexpr int BlocksOf(size_t tokens) { return static_cast<int>((tokens + kBlock - 1) / kBlock); }

enum class Logprob : uint8_t { kNone, kRaw, kTempered, kFinal };

// A plan is a Shape, a Request for each row, and then the arrays that those point to. A slot's
// Settings are a Request with no arrays.
struct Shape {
  int32_t rows;
  int32_t columns;
};

struct Request {
  uint64_t seed;
  uint64_t sequence;
  uint64_t digest;
  PrefixCuts cuts;
  int32_t length;  // Of the history.
  int32_t columns;
  int32_t vocab_size;
  bool reads_history;  // The changes hold for this digest alone.
  Logprob logprob = Logprob::kNone;

  // log2(e) / T for each of Summary's masses, or 0 if the scan is not to sum it.
  float top_p_scale = 0;
  float logprob_scale = 0;

  // Offsets in the plan, or 0 for none.
  uint32_t allowed_words = 0;
  uint64_t allowed = 0;       // A bitmask.
  uint64_t changes = 0;       // Of type Change, by id.
  uint64_t block_starts = 0;  // Of type uint32_t: the first change of each block, and the end.
};

static_assert(sizeof(Request) == sizeof(Settings));

// What the scan learns of a block. A mass is the float32 sum of exp((logit - top) / T).
struct Summary {
  Entry best;  // Its logit is +inf if the block has a bad one.
  float top_p_mass;
  float logprob_top;  // Not best.logit if the logprob is raw, which is before masks and edits.
  float logprob_mass;
};

struct Job {
  const char* logits;
  ptrdiff_t row_bytes;
  DType type;
  Shape shape;
  Summary* summaries;

  const uint32_t* masks = nullptr;
  size_t mask_count = 0;
  size_t mask_words = 0;
  const int32_t* mask_rows = nullptr;

  // From a Call, or else null.
  const char* plan = nullptr;
  const Result* previous = nullptr;
  Result* results = nullptr;

  // From a Step, or else null.
  const int32_t* slots = nullptr;
  const Request* settings = nullptr;
  const uint64_t* digests = nullptr;
  size_t slot_count = 0;
  int64_t* tokens = nullptr;
  float* logprobs = nullptr;
  Outcome* outcomes = nullptr;

  template <class T>
  KBT_DEVICE const T* InPlan(uint64_t offset) const {
    return offset == 0 ? nullptr : reinterpret_cast<const T*>(plan + offset);
  }

  KBT_DEVICE const char* LogitsOf(int row) const { return logits + row * row_bytes; }
  KBT_DEVICE Summary* SummariesOf(int row) const {
    return summaries + static_cast<ptrdiff_t>(row) * BlocksOf(shape.columns);
  }
};

// What is asked of one row. If `request` is null, nothing can be, and `outcome` says why.
struct Task {
  KBT_DEVICE static Task Of(const Job& job, int row) {
    const int32_t mask = job.mask_rows ? job.mask_rows[row] : job.masks ? row : -1;
    const Request* request = nullptr;
    if (job.plan) {
      const Shape planned = *reinterpret_cast<const Shape*>(job.plan);
      if (planned.rows != job.shape.rows) return {Outcome::kWrongShape};
      request = job.InPlan<Request>(sizeof(Shape)) + row;
    } else {
      const int32_t slot = job.slots[row];
      if (slot < 0) return {Outcome::kSkipped};
      if (static_cast<size_t>(slot) >= job.slot_count) return {Outcome::kBadIndex};
      request = job.settings + slot;
    }
    if (request->columns != job.shape.columns) return {Outcome::kWrongShape};
    if (mask < 0) return {Outcome::kDrawn, request};
    if (static_cast<size_t>(mask) >= job.mask_count) return {Outcome::kBadIndex};
    return {Outcome::kDrawn, request, job.masks + mask * job.mask_words};
  }

  Outcome outcome;
  const Request* request = nullptr;
  const uint32_t* mask = nullptr;
};

// Each returns null, or the cause of a failure. A job is Scan and then Draw.
const char* Enqueue(const Job& job, void* stream);
const char* Enqueue(const Accepted& accepted);

// Where the job's pointers must point, as torch names it: "cuda" or "cpu".
const char* DeviceType();

}  // namespace kbt::internal::gpu

#endif  // KBT_SAMPLER_CUDA_INTERNAL_KERNELS_JOB_H_
