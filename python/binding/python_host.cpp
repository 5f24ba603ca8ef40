#include "python/binding/python_host.hpp"

#include "python/binding/arrays.hpp"

namespace glmfeed::python {

PythonHost::PythonHost(const nb::bytes& program, nb::dict items, nb::callable show)
    : items_(std::move(items)),
      show_(std::move(show)),
      host_{program.c_str(), memory_of(items_),
            [this](cli::Channel channel, const std::string& text) {
              call([&] { show_(text_of(name_of(channel)), text_of(text)); });
            },
            [this] { return goes_on(); }} {}

void PythonHost::call(const std::function<void()>& in_python) {
  if (!is_running_) return;
  const WithGil gil;
  try {
    unless_exiting(in_python);
  } catch (const nb::python_error&) {
    if (!raised_) raised_ = std::current_exception();
  }
}

// Taking the GIL from a busy thread takes milliseconds, so it is done seldom.
bool PythonHost::goes_on() {
  constexpr Seconds interval = 0.05;
  if (now() >= next_look_) {
    call([] {
      if (PyErr_CheckSignals() != 0) throw nb::python_error();
    });
    next_look_ = now() + interval;
  }
  return !raised_;
}

void PythonHost::run(const std::function<void()>& work) {
  std::exception_ptr thrown;
  is_running_ = true;
  try {
    const WithoutGil without_gil;
    work();
  } catch (const std::exception&) {
    thrown = std::current_exception();
  }
  is_running_ = false;
  if (raised_) std::rethrow_exception(std::exchange(raised_, nullptr));
  if (thrown) std::rethrow_exception(thrown);
}

}  // namespace glmfeed::python
