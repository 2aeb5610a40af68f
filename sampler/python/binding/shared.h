// The objects behind kbt.Sampler and kbt.LogprobRequest.

#ifndef KBT_SAMPLER_PYTHON_BINDING_SHARED_H_
#define KBT_SAMPLER_PYTHON_BINDING_SHARED_H_

#include <algorithm>
#include <mutex>
#include <utility>
#include <vector>

#include "sampler/python/binding/bindings.h"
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

class OwnedRequest {
 public:
  OwnedRequest(int64_t top, const MaybeArray& named, std::string_view scale)
      : scale_name_(scale), scale_(Take(ScaleNamed(scale))), top_(static_cast<size_t>(top)) {
    if (top < 0) Throw("top must be at least 0; got ", top);
    if (named) named_ = ToIds(*named, "named");
  }

  LogprobRequest view() const { return {scale_, top_, named_}; }

  const std::string& scale_name() const { return scale_name_; }

 private:
  std::string scale_name_;
  Scale scale_;
  size_t top_;
  std::vector<Token> named_;
};

void BindOptions(nb::module_& module, nb::class_<Shared>& sampler);
void BindHead(nb::module_& module, nb::class_<Shared>& sampler);
void BindProvenance(nb::module_& module, nb::class_<Shared>& sampler);
void BindServing(nb::module_& module, nb::class_<Shared>& sampler);

}  // namespace kbt::python

#endif  // KBT_SAMPLER_PYTHON_BINDING_SHARED_H_
