#include "sampler/results.h"

#include "sampler/internal/base/status.h"

namespace kbt {

absl::StatusOr<Scale> ScaleNamed(std::string_view name) {
  if (name == "raw") return Scale::kRaw;
  if (name == "tempered") return Scale::kTempered;
  if (name == "final") return Scale::kFinal;
  return internal::Refuse("the scale must be raw, tempered or final; got ", name);
}

}  // namespace kbt
