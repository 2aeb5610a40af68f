#ifndef KBT_SAMPLER_INTERNAL_BASE_BOXED_H_
#define KBT_SAMPLER_INTERNAL_BASE_BOXED_H_

#include <memory>

namespace kbt::internal {

// An optional value on the heap, for a large part that most samplers lack. A copy is deep.
template <class T>
struct Boxed : std::unique_ptr<T> {
  using std::unique_ptr<T>::operator=;
  Boxed() = default;
  Boxed(const Boxed& other) : std::unique_ptr<T>(other ? new T(*other) : nullptr) {}
  Boxed(Boxed&&) = default;
  Boxed& operator=(Boxed&&) = default;
};

}  // namespace kbt::internal

#endif  // KBT_SAMPLER_INTERNAL_BASE_BOXED_H_
