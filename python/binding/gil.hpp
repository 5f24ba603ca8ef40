// Lets go of the GIL and takes it back, also on a daemon thread that outlives the interpreter.
#pragma once

#include <cxxabi.h>
#include <nanobind/nanobind.h>
#include <unistd.h>

namespace glmfeed::python {

// Python ends that daemon thread by unwinding it when it next wants the GIL, which would abort the
// process at the first destructor. So the thread waits here for the process to end, as it does
// in Python 3.14.
template <class Work>
void unless_exiting(const Work& work) {
  try {
    work();
  } catch (const abi::__forced_unwind&) {
    while (true) ::pause();
  }
}

class WithoutGil {
 public:
  WithoutGil() = default;
  WithoutGil(const WithoutGil&) = delete;
  WithoutGil& operator=(const WithoutGil&) = delete;
  ~WithoutGil() {
    unless_exiting([this] { PyEval_RestoreThread(state_); });
  }

 private:
  PyThreadState* state_ = PyEval_SaveThread();
};

class WithGil {
 public:
  WithGil() {
    unless_exiting([this] { state_ = PyGILState_Ensure(); });
  }
  WithGil(const WithGil&) = delete;
  WithGil& operator=(const WithGil&) = delete;
  ~WithGil() { PyGILState_Release(state_); }

 private:
  PyGILState_STATE state_{};
};

}  // namespace glmfeed::python
