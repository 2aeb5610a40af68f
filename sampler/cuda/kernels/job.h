// What the host and the kernels agree on.
//
// The kernels are written against a Team, which is a thread block: device/team.cuh makes one of
// CUB, and host/team.h of threads. A "block" is always 256 tokens.

#ifndef KBT_SAMPLER_CUDA_KERNELS_JOB_H_
#define KBT_SAMPLER_CUDA_KERNELS_JOB_H_

#include <cstddef>
#include <cstdint>

#include "sampler/cuda/call.h"
#include "sampler/internal/clocks.h"
#include "sampler/internal/prefix_cuts.h"

// What is long or seldom run is a call, which keeps the kernels within their registers.
#ifdef __CUDACC__
#define KBT_DEVICE __device__ __forceinline__
#define KBT_DEVICE_CALL __device__ __noinline__
#else
#define KBT_DEVICE inline
#define KBT_DEVICE_CALL
#endif

namespace kbt::internal::gpu {

using experimental::cuda::Outcome;
using experimental::cuda::Result;

inline constexpr int kTeamThreads = 256;
inline constexpr int kWarpThreads = 32;

constexpr int BlocksOf(size_t tokens) { return static_cast<int>((tokens + kBlock - 1) / kBlock); }

enum class Logprob : uint8_t { kNone, kRaw, kTempered, kFinal };

// A plan is a Shape, a Request for each row, and then the arrays that those point to.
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
  int32_t vocab_size;
  bool reads_history;  // The changes hold for this digest alone.
  Logprob logprob = Logprob::kNone;

  // Offsets in the plan, or 0 for none.
  uint64_t changes = 0;       // Of type Change, by id.
  uint64_t block_starts = 0;  // Of type uint32_t: the first change of each block, and the end.
  uint64_t allowed = 0;       // A bitmask.
  uint64_t allowed_words = 0;
};

// What the scan learns of a block, and the race adds.
struct Summary {
  float top;   // +inf if the block has a bad logit.
  float mass;  // Roughly, relative to the top, if the row's nucleus needs it.
  float luck;  // No token's score exceeds its level by more.
};

struct Job {
  const char* logits;
  ptrdiff_t row_bytes;
  DType type;
  Shape shape;
  const char* plan;
  const uint32_t* masks;
  size_t mask_words;
  const Result* previous;
  Result* results;
  Summary* summaries;

  template <class T>
  KBT_DEVICE const T* InPlan(uint64_t offset) const {
    return offset == 0 ? nullptr : reinterpret_cast<const T*>(plan + offset);
  }

  KBT_DEVICE bool FitsPlan() const {
    const Shape planned = *reinterpret_cast<const Shape*>(plan);
    return planned.rows == shape.rows && planned.columns == shape.columns;
  }
  KBT_DEVICE const Request& RequestOf(int row) const { return InPlan<Request>(sizeof(Shape))[row]; }
  KBT_DEVICE Summary* SummariesOf(int row) const {
    return summaries + static_cast<ptrdiff_t>(row) * BlocksOf(shape.columns);
  }
};

// Runs Scan and then Draw. Returns null, or the cause of a failure.
const char* Enqueue(const Job& job, void* stream);

// Where the job's pointers must point, as torch names it: "cuda" or "cpu".
const char* DeviceType();

}  // namespace kbt::internal::gpu

#endif  // KBT_SAMPLER_CUDA_KERNELS_JOB_H_
