// A Sampler as text, to move a sequence between processes or keep it for later.
// Bazel target //sampler:dialects.

#ifndef KBT_SAMPLER_SAVED_H_
#define KBT_SAMPLER_SAVED_H_

#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "sampler/sampler.h"

namespace kbt {

// Versioned JSON. Load gives a sampler that does all that a copy would, in this release and every
// later one. It holds only the fingerprint of a watermark's key, so give the loaded sampler the key
// by SetWatermarkKey. What release 0.2 saved holds the key itself, and needs no such call.
std::string Save(const Sampler& sampler);
absl::StatusOr<Sampler> Load(std::string_view json);

}  // namespace kbt

#endif  // KBT_SAMPLER_SAVED_H_
