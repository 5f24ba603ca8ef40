// A session that runs without the GIL, and reports to the Python that called it.
#pragma once

#include "base/clock.hpp"
#include "python/binding/binding.hpp"

namespace glmfeed::python {

// It is made and destroyed with the GIL.
class PythonSession final : api::Observer {
 public:
  // `show` takes a text after its channel: "status", "info" or "warning".
  PythonSession(const nb::bytes& program, nb::dict items, nb::callable show);
  PythonSession(const PythonSession&) = delete;
  PythonSession& operator=(const PythonSession&) = delete;
  ~PythonSession() override = default;

  // Releases the GIL for `work`. What a signal handler or `show` raises stops it, and is raised
  // here.
  void run(const std::function<void(api::Session&)>& work);

 private:
  api::StopRequest stop_wanted() override;
  void warn(const std::string& line) override { show("warning", line); }
  void log(const std::string& line) override { show("info", line); }
  bool wants_status() override;
  void status(const std::string& line) override { show("status", line); }

  void show(const char* channel, const std::string& text);
  void call(const std::function<void()>& in_python);

  nb::dict items_;
  nb::callable show_;
  api::Session session_;
  bool is_running_ = false;
  Seconds next_signal_check_ = 0;
  Seconds next_status_ = 0;
  std::exception_ptr raised_;
};

}  // namespace glmfeed::python
