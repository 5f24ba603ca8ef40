// Stands between a command, which runs without the GIL, and the Python that called it.
#pragma once

#include "base/clock.hpp"
#include "cli/host.hpp"
#include "python/binding/binding.hpp"

namespace glmfeed::python {

// It is made and destroyed with the GIL.
class PythonHost {
 public:
  // `show` takes the name of a channel and a text.
  PythonHost(const nb::bytes& program, nb::dict items, nb::callable show);
  PythonHost(const PythonHost&) = delete;
  PythonHost& operator=(const PythonHost&) = delete;
  ~PythonHost() = default;

  [[nodiscard]] const cli::Host& host() const { return host_; }

  // Releases the GIL for `work`. What a signal handler or `show` raises stops it, and is raised
  // here.
  void run(const std::function<void()>& work);

 private:
  void call(const std::function<void()>& in_python);
  bool goes_on();

  nb::dict items_;
  nb::callable show_;
  cli::Host host_;
  bool is_running_ = false;
  Seconds next_look_ = 0;
  std::exception_ptr raised_;
};

}  // namespace glmfeed::python
