// A host's defaults, parsed once for all the requests that are read with them.

#ifndef KBT_SAMPLER_DIALECTS_HOST_H_
#define KBT_SAMPLER_DIALECTS_HOST_H_

#include <initializer_list>
#include <memory>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "sampler/dialects/keys.h"
#include "sampler/dialects/layer.h"
#include "sampler/internal/rules/policy.h"

namespace kbt::internal {

struct Host : Policy {
  // A server gives the same text with every request, so the latest few are remembered.
  static absl::StatusOr<std::shared_ptr<const Host>> Of(std::string_view json, bool is_own_dialect);

  // Every policy is made here. Options that have none get a host that asks for nothing.
  static std::shared_ptr<const Host> Of(const Options& options);

  // Whether an override turns this option on, and leaves these details of it to the request.
  bool LeavesOpen(std::string_view option, std::initializer_list<std::string_view> details) const;

  std::string text;
  bool is_own_dialect = false;
  SamplingKeys defaults;
  // The limits of these two have moved to `limits`.
  Layer own;
  Layer overrides;
};

}  // namespace kbt::internal

#endif  // KBT_SAMPLER_DIALECTS_HOST_H_
