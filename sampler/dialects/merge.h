// The one place where settings from different owners meet. From the weakest to the strongest:
//
//   1. the dialect's defaults, or for an update the options in use
//   2. the engine's keys in the defaults
//   3. the host's own options: the "kbt" object of the defaults
//   4. the engine's keys in the request
//   5. the request's "kbt" object
//   6. the host's "kbt_overrides"
//
// Each replaces the options that it names, and an override also fixes the options that it depends
// on. But the limits of 3 and 6 only ever narrow (limits.h), and the watermark's key comes from
// those two alone. tests/dialects/merge_model_test.cc has the rule as a short model.

#ifndef KBT_SAMPLER_DIALECTS_MERGE_H_
#define KBT_SAMPLER_DIALECTS_MERGE_H_

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "sampler/dialects/request.h"
#include "sampler/options.h"

namespace kbt::internal {

struct Engine {
  Options (*defaults)();             // Layer 1.
  void (*read)(Request&, Options&);  // 2 and 4. Null for kbt's dialect, whose keys are all 3 and 5.
};

// `current` is null, or the options that an update changes.
absl::StatusOr<Options> Merge(Request& request, const Engine& engine, const Options* current);

}  // namespace kbt::internal

#endif  // KBT_SAMPLER_DIALECTS_MERGE_H_
