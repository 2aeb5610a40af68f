// The watermark's key is the operator's. It comes from the defaults, or from options in kbt's own
// dialect, and no request changes it.

#include "sampler/dialects/fields.h"
#include "sampler/dialects/readers.h"

namespace kbt::internal {
namespace {

constexpr char kName[] = "watermark_key";

const Json* Nested(const Json& object) {
  const auto own = object.find("kbt");
  return own != object.end() && own->contains(kName) ? &(*own)[kName] : nullptr;
}

const Json* AtTop(const Json& object) { return object.contains(kName) ? &object[kName] : nullptr; }

}  // namespace

void ReadWatermarkKey(Request& request, bool is_own_dialect, Options& o) {
  request.Take(kName);
  const Json* given = Nested(request.defaults());
  if (!given) given = AtTop(request.defaults());
  const bool is_nested = Nested(request.object()) != nullptr;
  const Json* asked = AtTop(request.object());
  const bool are_plain_options = is_own_dialect && !request.is_update() && !given && !is_nested;
  if (const Json* value = are_plain_options ? asked : given)
    request.Check(kName, SetField(o, *FindField(kName), *value));
  // Even the right key is refused, or a client could test its guesses.
  if (are_plain_options || (!asked && !is_nested)) return;
  request.Fail(kName, "a request cannot set or clear it; the operator gives it in the defaults");
}

}  // namespace kbt::internal
