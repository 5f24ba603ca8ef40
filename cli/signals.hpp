// Turns signals into an orderly stop.
#pragma once

namespace glmfeed::cli {

// After this, the first SIGINT, SIGTERM or SIGHUP is only noted. A second one kills.
void install_signal_handlers();

// The signal that was noted, or 0.
int pending_signal();

// Ends the process by the noted signal, as shells and supervisors expect.
[[noreturn]] void die_by_pending_signal();

}  // namespace glmfeed::cli
