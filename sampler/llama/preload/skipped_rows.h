// What the rest of this library knows of `kbt-llama --head`, which leaves rows of logits
// uncomputed. head.cc fills it in, and a build can leave that file out.

#ifndef KBT_SAMPLER_LLAMA_PRELOAD_SKIPPED_ROWS_H_
#define KBT_SAMPLER_LLAMA_PRELOAD_SKIPPED_ROWS_H_

#include <cstdint>

#include "absl/status/statusor.h"
#include "sampler/sampler.h"

namespace kbt::preload {

// Each takes a row of llama.cpp's own, skipped or not, and how many threads that computes on.
struct SkippedRows {
  absl::StatusOr<Token> (*peek)(Sampler& sampler, Logits row, const Draw& masks, int32_t threads);
  absl::Status (*fill)(Logits row, int32_t threads);
  void (*forget_model)();  // When one is freed, since another may get its addresses.
};

inline constinit const SkippedRows* skipped_rows = nullptr;  // Null unless the head is asked for.

}  // namespace kbt::preload

#endif  // KBT_SAMPLER_LLAMA_PRELOAD_SKIPPED_ROWS_H_
