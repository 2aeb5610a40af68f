// Calls that take the GIL, made safe for a daemon thread while Python exits.
//
// Before 3.14, CPython ends such a thread with pthread_exit, which unwinds its stack. That aborts
// the process at the first noexcept frame, and runs destructors that need the GIL. So the thread
// sleeps instead until the process ends, as 3.14 has it do.

#ifndef KBT_SAMPLER_PYTHON_BINDING_GIL_H_
#define KBT_SAMPLER_PYTHON_BINDING_GIL_H_

#include <chrono>
#include <thread>

#include "nanobind/nanobind.h"

namespace kbt::python {

// `call` is of Python's C API and throws nothing, so only pthread_exit can unwind through it.
template <class Call>
[[gnu::noinline]] void OrSleepAtExit(Call call) {
  struct Sleeper {
    bool has_returned = false;
    ~Sleeper() {
      while (!has_returned) std::this_thread::sleep_for(std::chrono::hours(1));
    }
  } sleeper;
  call();
  sleeper.has_returned = true;
}

class WithoutTheGil {
 public:
  WithoutTheGil() : state_(PyEval_SaveThread()) {}
  WithoutTheGil(const WithoutTheGil&) = delete;
  ~WithoutTheGil() {
    OrSleepAtExit([&] { PyEval_RestoreThread(state_); });
  }

 private:
  PyThreadState* state_;
};

class WithTheGil {
 public:
  WithTheGil() {
    OrSleepAtExit([&] { state_ = PyGILState_Ensure(); });
  }
  WithTheGil(const WithTheGil&) = delete;
  ~WithTheGil() { PyGILState_Release(state_); }

 private:
  PyGILState_STATE state_;
};

// Python code gives the GIL up, and takes it back, as it runs.
template <class... Arguments>
nanobind::object CallPython(nanobind::handle function, const Arguments&... arguments) {
  const nanobind::tuple all = nanobind::make_tuple(arguments...);
  PyObject* result = nullptr;
  OrSleepAtExit([&] { result = PyObject_Call(function.ptr(), all.ptr(), nullptr); });
  if (result == nullptr) throw nanobind::python_error();
  return nanobind::steal(result);
}

}  // namespace kbt::python

#endif  // KBT_SAMPLER_PYTHON_BINDING_GIL_H_
