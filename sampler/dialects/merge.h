// The one place where settings from different owners meet. From the weakest to the strongest:
//
//   1. the dialect's defaults, or for an update the options in use
//   2. the engine's keys in the defaults
//   3. the host's own options: the "kbt" object of the defaults
//   4. the engine's keys in the request
//   5. the request's "kbt" object
//   6. the host's "kbt_overrides"
//
// Each replaces the options that it names. But the limits of 3 and 6 only ever narrow (limits.h),
// and the watermark's key comes from those two alone.

#ifndef KBT_SAMPLER_DIALECTS_MERGE_H_
#define KBT_SAMPLER_DIALECTS_MERGE_H_

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "sampler/dialects/request.h"
#include "sampler/options.h"

namespace kbt::internal {

using ReadEngine = void (*)(Request&, Options&);

// `o` comes in as layer 1. `read_engine` reads 2 and 4. It is null for kbt's own dialect, where all
// the keys belong to 3 and 5.
absl::Status Merge(Request& request, ReadEngine read_engine, Options& o);

// Options as ToJson wrote them, or as the host wrote them by hand. They may hold the key.
absl::StatusOr<Options> ReadOwnOptions(const Json& object);

// The options for a row that has had its edits, and then been changed by other code. That may have
// revived any token, so the host's bans apply again.
absl::StatusOr<Options> AfterEdits(Options options);

}  // namespace kbt::internal

#endif  // KBT_SAMPLER_DIALECTS_MERGE_H_
