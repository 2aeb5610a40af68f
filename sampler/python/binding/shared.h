// The object behind kbt.Sampler.

#ifndef KBT_SAMPLER_PYTHON_BINDING_SHARED_H_
#define KBT_SAMPLER_PYTHON_BINDING_SHARED_H_

#include <algorithm>
#include <mutex>
#include <utility>
#include <vector>

#include "sampler/python/binding/draws.h"
#include "sampler/sampler.h"

namespace kbt::python {

// Some calls release the GIL, so Python's threads take turns here. None waits while it has the GIL.
class Shared {
 public:
  using Lock = std::unique_lock<std::recursive_mutex>;  // A callback may read its own samplers.

  explicit Shared(Sampler sampler) : sampler_(std::move(sampler)) {}

  // `work` must not touch Python. It keeps the GIL unless `is_long` says so of the sampler.
  template <class Work, class IsLong>
  auto With(Work work, IsLong is_long) {
    if (const Lock lock(mutex_, std::try_to_lock); lock && !is_long(sampler_))
      return work(sampler_);
    return WithoutGil(work);
  }

  template <class Work>
  auto With(Work work) {
    return With(work, [](const Sampler&) { return false; });
  }

  // For work that grows with the history, and with `more` tokens.
  template <class Work>
  auto WithHistory(Work work, size_t more = 0) {
    return With(work, [=](const Sampler& s) {
      return s.prompt().size() + s.output().size() + more > size_t{1} << 15;
    });
  }

  template <class Work>
  auto WithoutGil(Work work) {
    const WithoutTheGil release;
    const Lock lock = Hold();
    return work(sampler_);
  }

  // For a call on many samplers.
  Lock Hold() { return Lock(mutex_); }
  Sampler* unguarded() { return &sampler_; }

 private:
  std::recursive_mutex mutex_;
  Sampler sampler_;
};

// Call it without the GIL.
inline std::vector<Shared::Lock> HoldAll(std::vector<Shared*> samplers) {
  std::erase(samplers, nullptr);
  std::ranges::sort(samplers);  // One order for all threads, or two batches could deadlock.
  std::vector<Shared::Lock> locks(samplers.size());
  std::ranges::transform(samplers, locks.begin(), &Shared::Hold);
  return locks;
}

void BindOptions(nb::module_& module, nb::class_<Shared>& sampler);
void BindHead(nb::module_& module, nb::class_<Shared>& sampler);
void BindProvenance(nb::module_& module, nb::class_<Shared>& sampler);
void BindServing(nb::module_& module, nb::class_<Shared>& sampler);

}  // namespace kbt::python

#endif  // KBT_SAMPLER_PYTHON_BINDING_SHARED_H_
