// kbt's own dialect: the fields of Options, by name.

#include "sampler/internal/dialects/fields.h"
#include "sampler/internal/dialects/readers.h"

namespace kbt::internal {

Options ReadKbt(Request& request) {
  if (const auto version = request.Get<int64_t>("version", kOptionsFormat);
      version != kOptionsFormat) {
    request.Fail("version", absl::StrCat("this kbt reads options of version ", kOptionsFormat,
                                         "; got ", version));
  }
  Options options;
  for (const Field& field : Fields()) {
    if (const Json* value = request.Take(field.name)) {
      request.Check(field.name, SetField(options, field, *value));
    }
  }
  request.RefuseOtherKeys();
  return options;
}

}  // namespace kbt::internal
