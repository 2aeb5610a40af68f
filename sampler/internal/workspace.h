#ifndef KBT_SAMPLER_INTERNAL_WORKSPACE_H_
#define KBT_SAMPLER_INTERNAL_WORKSPACE_H_

#include <cstddef>

#include "absl/status/status.h"
#include "sampler/internal/buffer.h"
#include "sampler/internal/repeats.h"
#include "sampler/internal/row.h"
#include "sampler/internal/status.h"
#include "sampler/internal/window.h"

namespace kbt::internal {

// All the scratch memory of a step. It belongs to the thread, not to the sequence, so a server's
// thousands of samplers stay small and the scratch stays in cache. No result points into it.
struct Workspace {
  Row row;
  Row second_row;  // For adaptive-p's rewrite, and for the raw row beside an edited one.
  Window window;
  RepeatFinder repeats;
  Buffer<float> list_logits;
  Buffer<double> weights;

  static Workspace& OfThisThread() {
    thread_local Workspace workspace;
    return workspace;
  }

  // Opens the window on a row as it is, with no mask or edit, held in second_row.
  absl::Status OpenPlain(Logits logits, size_t vocab_size = 0) {
    KBT_RETURN_IF_ERROR(second_row.Load(logits, vocab_size));
    KBT_RETURN_IF_ERROR(second_row.Finish());
    window.Open(second_row);
    return absl::OkStatus();
  }
};

}  // namespace kbt::internal

#endif  // KBT_SAMPLER_INTERNAL_WORKSPACE_H_
