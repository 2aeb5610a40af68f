// A host that has an Abseil and a Highway of its own, beside libkbt.

#include <cstdio>

#include "absl/status/status.h"
#include "hwy/targets.h"
#include "kbt.h"

int main() {
  const char* before = kbt_simd_target();
  hwy::DisableTargets(~int64_t{0});  // Global in the host's Highway.
  const absl::Status own = absl::InternalError("the host's own");
  kbt_sampler* sampler = nullptr;
  const kbt_status refused = kbt_sampler_create(R"({"top_p": 2})", nullptr, nullptr, &sampler);
  std::printf("%s; %d %s; %d\n", own.ToString().c_str(), refused, kbt_last_error(),
              kbt_simd_target() == before);
}
