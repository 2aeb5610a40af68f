// A status as an exception, for Python and the command, which catch it where the call came in. The
// library and its C API return statuses, and build without exceptions.

#ifndef KBT_SAMPLER_INTERNAL_BASE_FAILURE_H_
#define KBT_SAMPLER_INTERNAL_BASE_FAILURE_H_

#include <stdexcept>
#include <string>
#include <utility>

#include "sampler/internal/base/status.h"

namespace kbt::internal {

struct Failure : std::runtime_error {
  explicit Failure(absl::Status cause)
      : runtime_error(std::string(cause.message())), status(std::move(cause)) {}
  absl::Status status;
};

template <class... Parts>
[[noreturn]] void Throw(const Parts&... parts) {
  throw Failure(Refuse(parts...));
}

inline void Take(const absl::Status& status) {
  if (!status.ok()) throw Failure(status);
}
template <class T>
T Take(absl::StatusOr<T> result) {
  Take(result.status());
  return *std::move(result);
}

// Says in which row `work` failed, if it does.
template <class Work>
auto InRow(size_t row, Work work) try {
  return work();
} catch (const Failure& failure) {
  throw Failure(Within(failure.status, "row ", row));
}

}  // namespace kbt::internal

#endif  // KBT_SAMPLER_INTERNAL_BASE_FAILURE_H_
