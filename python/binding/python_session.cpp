#include "python/binding/python_session.hpp"

namespace glmfeed::python {

PythonSession::PythonSession(const nb::bytes& program, nb::dict items, nb::callable show)
    : items_(std::move(items)),
      show_(std::move(show)),
      session_(*this, {api::Spelling::python, program.c_str(), memory_of(items_)}) {}

void PythonSession::show(const char* channel, const std::string& text) {
  call([&] { show_(channel, text_of(text)); });
}

bool PythonSession::wants_status() {
  constexpr Seconds interval = 0.1;
  if (now() < next_status_) return false;
  next_status_ = now() + interval;
  return true;
}

void PythonSession::call(const std::function<void()>& in_python) {
  if (!is_running_) return;
  const WithGil gil;
  try {
    unless_exiting(in_python);
  } catch (const nb::python_error&) {
    if (!raised_) raised_ = std::current_exception();
  }
}

// Taking the GIL from a busy thread takes milliseconds, so it is done seldom.
api::StopRequest PythonSession::stop_wanted() {
  constexpr Seconds interval = 0.05;
  if (now() >= next_signal_check_) {
    call([] {
      if (PyErr_CheckSignals() != 0) throw nb::python_error();
    });
    next_signal_check_ = now() + interval;
  }
  return raised_ ? api::StopRequest::cancel : api::StopRequest::no;
}

void PythonSession::run(const std::function<void(api::Session&)>& work) {
  std::exception_ptr thrown;
  is_running_ = true;
  try {
    const WithoutGil without_gil;
    work(session_);
  } catch (const std::exception&) {
    thrown = std::current_exception();
  }
  is_running_ = false;
  if (raised_) std::rethrow_exception(std::exchange(raised_, nullptr));
  if (thrown) std::rethrow_exception(thrown);
}

}  // namespace glmfeed::python
