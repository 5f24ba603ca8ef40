// A sleep that ends early when a stop is requested.
#pragma once

#include <condition_variable>
#include <mutex>
#include <stop_token>

#include "base/clock.hpp"

namespace glmfeed {

inline void sleep_unless_stopped(Seconds time, const std::stop_token& stop) {
  std::mutex mutex;
  std::unique_lock lock(mutex);
  std::condition_variable_any().wait_for(lock, stop, std::chrono::duration<Seconds>(time),
                                         [] { return false; });
}

}  // namespace glmfeed
