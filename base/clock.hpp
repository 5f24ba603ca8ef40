// Monotonic time in seconds.
#pragma once

#include <chrono>

namespace glmfeed {

using Seconds = double;

inline Seconds now() {
  return std::chrono::duration<Seconds>(std::chrono::steady_clock::now().time_since_epoch())
      .count();
}

}  // namespace glmfeed
