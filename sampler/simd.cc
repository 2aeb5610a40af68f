#include "sampler/simd.h"

#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "sampler/internal/base/status.h"
#include "sampler/internal/kernels/kernels.h"

namespace kbt {

std::string_view SimdTarget() { return internal::ActiveKernels().name; }

std::vector<std::string_view> SimdTargets() {
  std::vector<std::string_view> names;
  for (const internal::Kernels& kernels : internal::SupportedKernels())
    names.emplace_back(kernels.name);
  return names;
}

absl::Status SetSimdTarget(std::string_view name) {
  for (const internal::Kernels& kernels : internal::SupportedKernels()) {
    if (!absl::EqualsIgnoreCase(name, kernels.name)) continue;
    internal::SetActiveKernels(kernels);
    return absl::OkStatus();
  }
  return internal::Refuse("this CPU has no SIMD target ", name, "; it has ",
                          absl::StrJoin(SimdTargets(), ", "));
}

}  // namespace kbt
