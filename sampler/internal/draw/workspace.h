#ifndef KBT_SAMPLER_INTERNAL_DRAW_WORKSPACE_H_
#define KBT_SAMPLER_INTERNAL_DRAW_WORKSPACE_H_

#include <cstddef>

#include "absl/status/status.h"
#include "sampler/internal/base/scratch.h"
#include "sampler/internal/base/status.h"
#include "sampler/internal/draw/candidates.h"
#include "sampler/internal/draw/custom_row.h"
#include "sampler/internal/edit/repeats.h"
#include "sampler/internal/edit/row.h"
#include "sampler/internal/kernels/buffer.h"

namespace kbt::internal {

// All the scratch memory of a step. It belongs to the thread, not to the sampler, so a server's
// thousands of samplers stay small and the scratch stays in cache. No result points into it.
struct Workspace {
  // Loads a row into plain_row, and makes its tokens the candidates.
  absl::Status OpenPlain(Logits logits, size_t vocab_size = 0, SumRequest sums = {}) {
    KBT_RETURN_IF_ERROR(plain_row.Load(logits, vocab_size, Row::kNoFilters, sums));
    KBT_RETURN_IF_ERROR(plain_row.Finish());
    candidates.Open(plain_row);
    return absl::OkStatus();
  }

  Row row;        // With its mask and edits.
  Row plain_row;  // With neither: the model's own row, or what adaptive-p makes of it.
  CustomRow custom_row;
  Candidates candidates;  // Of one of those three.
  RepeatFinder repeats;
  Buffer<float> list_logits;
  Buffer<float> processed;
};

}  // namespace kbt::internal

#endif  // KBT_SAMPLER_INTERNAL_DRAW_WORKSPACE_H_
