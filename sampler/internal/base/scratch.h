// Memory that a thread keeps between calls, so that a warm call allocates nothing:
//
//   const Scratch<std::vector<Token>> ids;
//   ids->assign(...);

#ifndef KBT_SAMPLER_INTERNAL_BASE_SCRATCH_H_
#define KBT_SAMPLER_INTERNAL_BASE_SCRATCH_H_

#ifdef __MINGW32__
#include <cxxabi.h>
#endif

#include <memory>
#include <utility>

namespace kbt::internal {

// A plain thread_local is destroyed as its thread ends, and a host may still draw after that, from
// atexit or from a destructor of its own. This one has no destructor. Its value is freed at the
// same time, but is made again if it is needed again.
class ThreadValue {
 public:
  template <class T>
  T& Get() {
    if (value_ == nullptr) Own(new T, [](void* value) { delete static_cast<T*>(value); });
    return *static_cast<T*>(value_);
  }

 private:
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

#ifdef __MINGW32__
  // MinGW may free a thread's variables before their destructors run, and a sweep would then find
  // an empty list. So each value is also remembered on the heap.
  using Owned = std::pair<void*, void (*)(void*)>;
  static void FreeOne(void* remembered) {
    const std::unique_ptr<Owned> owned(static_cast<Owned*>(remembered));
    ThreadValue** link = &first_;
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

  static inline thread_local ThreadValue* first_ = nullptr;
  static inline thread_local int sweeps_done_ = 0;
  void* value_ = nullptr;
  ThreadValue* next_ = nullptr;
  void (*free_)(void*) = nullptr;
};

// Borrows the thread's T, as the last borrower left it. If that is out on loan, as when the host
// calls back into kbt, it makes a new one. `Use` tells apart the uses of one type, and a value
// stays valid until the next loan for its use.
template <class T, class Use = void>
class Scratch {
 public:
  Scratch() : value_(Kept() ? std::move(Kept()) : std::make_unique<T>()) {}
  Scratch(Scratch&&) = default;
  ~Scratch() {
    if (value_) Kept() = std::move(value_);
  }

  T& operator*() const { return *value_; }
  T* operator->() const { return value_.get(); }

 private:
  static std::unique_ptr<T>& Kept() {
    thread_local ThreadValue kept;
    return kept.Get<std::unique_ptr<T>>();
  }

  std::unique_ptr<T> value_;
};

}  // namespace kbt::internal

#endif  // KBT_SAMPLER_INTERNAL_BASE_SCRATCH_H_
