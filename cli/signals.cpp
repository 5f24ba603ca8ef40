#include "cli/signals.hpp"

#include <unistd.h>

#include <atomic>
#include <csignal>
#include <cstdlib>
#include <string_view>

namespace glmfeed::cli {
namespace {

std::atomic<int>& noted() {
  static constinit std::atomic<int> signal = 0;
  return signal;
}

// Touching a mapped page that its file no longer has raises SIGBUS.
void on_lost_page(int /*signal*/) {
  constexpr std::string_view message =
      "glmfeed: error: a data file shrank or became unreadable during the run\n";
  [[maybe_unused]] const ssize_t written = ::write(STDERR_FILENO, message.data(), message.size());
  ::_exit(1);
}

void handle(int signal, void (*handler)(int), int flags) {
  struct sigaction action {};
  action.sa_handler = handler;
  action.sa_flags = flags;
  ::sigaction(signal, &action, nullptr);
}

}  // namespace

void install_signal_handlers() {
  for (const int signal : {SIGINT, SIGTERM, SIGHUP}) {
    struct sigaction before {};
    ::sigaction(signal, nullptr, &before);
    if (signal == SIGHUP && before.sa_handler == SIG_IGN) continue;  // Under nohup.
    handle(
        signal, [](int number) { noted() = number; }, SA_RESTART | static_cast<int>(SA_RESETHAND));
  }
  handle(SIGBUS, on_lost_page, 0);
  // Ignored, these two become errors of the write that caused them.
  handle(SIGPIPE, SIG_IGN, 0);
  handle(SIGXFSZ, SIG_IGN, 0);
}

int pending_signal() { return noted(); }

void die_by_pending_signal() {
  handle(noted(), SIG_DFL, 0);
  static_cast<void>(std::raise(noted()));
  std::_Exit(128 + noted());  // A container's first process ignores the signal.
}

}  // namespace glmfeed::cli
