// Memory that a thread keeps between calls:
//
//   thread_local Scratch<std::vector<Token>> scratch;
//   std::vector<Token>& ids = scratch.Get();
//
// A plain thread_local is destroyed as its thread ends, and a host may still draw after that, from
// atexit or from a destructor of its own. A Scratch has no destructor. Its value is freed at the
// same time, but is made again if it is needed again.

#ifndef KBT_SAMPLER_INTERNAL_BASE_SCRATCH_H_
#define KBT_SAMPLER_INTERNAL_BASE_SCRATCH_H_

#ifdef __MINGW32__
#include <cxxabi.h>
#endif

#include <memory>
#include <utility>

namespace kbt::internal {

class AnyScratch {
 protected:
  void Own(void* value, void (*free)(void*)) {
    value_ = value;
    free_ = free;
    next_ = std::exchange(first_, this);
#ifdef __MINGW32__
    abi::__cxa_thread_atexit(FreeOne, new Owned(value, free), nullptr);
#else
    ScheduleSweep<0>();
#endif
  }

  void* value_ = nullptr;

 private:
#ifdef __MINGW32__
  // MinGW may free a thread's variables before their destructors run, and a sweep would then find
  // an empty list. So each value is also remembered on the heap.
  using Owned = std::pair<void*, void (*)(void*)>;
  static void FreeOne(void* remembered) {
    const std::unique_ptr<Owned> owned(static_cast<Owned*>(remembered));
    AnyScratch** link = &first_;
    while (*link && (*link)->value_ != owned->first) link = &(*link)->next_;
    if (*link) std::exchange(*link, (*link)->next_)->value_ = nullptr;
    owned->second(owned->first);
  }
#endif

  struct Sweep {
    ~Sweep() {
      for (; first_; first_ = first_->next_) first_->free_(std::exchange(first_->value_, nullptr));
      ++sweeps_done_;
    }
  };

  // A thread_local is made only once, so each later sweep needs its own. What a thread makes after
  // the last one stays allocated.
  template <int kSweep>
  static void ScheduleSweep() {
    if (sweeps_done_ == kSweep) {
      thread_local const Sweep sweep;
    } else if constexpr (kSweep < 3) {
      ScheduleSweep<kSweep + 1>();
    }
  }

  static inline thread_local AnyScratch* first_ = nullptr;
  static inline thread_local int sweeps_done_ = 0;
  AnyScratch* next_ = nullptr;
  void (*free_)(void*) = nullptr;
};

template <class T>
class Scratch : AnyScratch {
 public:
  T& Get() {
    if (value_ == nullptr) Own(new T, [](void* value) { delete static_cast<T*>(value); });
    return *static_cast<T*>(value_);
  }
};

// The thread's own T, for code that calls the host while it holds it. The host may call back in,
// and then gets a new one.
template <class T>
class ScratchLoan {
 public:
  ScratchLoan() : value_(Kept() ? std::move(Kept()) : std::make_unique<T>()) {}
  ScratchLoan(const ScratchLoan&) = delete;
  ~ScratchLoan() { Kept() = std::move(value_); }

  T& operator*() const { return *value_; }
  T* operator->() const { return value_.get(); }

 private:
  static std::unique_ptr<T>& Kept() {
    thread_local Scratch<std::unique_ptr<T>> kept;
    return kept.Get();
  }

  std::unique_ptr<T> value_;
};

}  // namespace kbt::internal

#endif  // KBT_SAMPLER_INTERNAL_BASE_SCRATCH_H_
