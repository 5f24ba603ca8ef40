// Turns signals into an orderly stop.
#pragma once

#include <exception>

namespace glmfeed::cli {

class Interrupted : public std::exception {
 public:
  [[nodiscard]] const char* what() const noexcept override { return "interrupted"; }
};

// After this, the first SIGINT, SIGTERM or SIGHUP is only noted. A second one kills.
void install_signal_handlers();

// The signal that was noted, or 0.
int pending_signal();

inline void throw_if_interrupted() {
  if (pending_signal() != 0) throw Interrupted();
}

// Ends the process by the noted signal, as shells and supervisors expect.
[[noreturn]] void die_by_pending_signal();

}  // namespace glmfeed::cli
