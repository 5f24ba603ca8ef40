// Threads: loops on a pool that the whole process shares, and a sleep that can be stopped.
#pragma once

#include <condition_variable>
#include <cstddef>
#include <functional>
#include <mutex>
#include <stop_token>

#include "base/clock.hpp"

namespace glmfeed {

// Calls `call(i)` for each i below `count`, on up to `threads` threads, counting the caller's.
// `threads` may exceed the cores, for calls that wait on a network. Loops may be nested, run from
// several threads at once, or run after fork(). Once a call throws, no more are started, and the
// caller gets the exception of the lowest index.
void for_each_index(size_t count, size_t threads, const std::function<void(size_t)>& call);

inline void sleep_unless_stopped(Seconds time, const std::stop_token& stop) {
  std::mutex mutex;
  std::unique_lock lock(mutex);
  std::condition_variable_any().wait_for(lock, stop, std::chrono::duration<Seconds>(time),
                                         [] { return false; });
}

}  // namespace glmfeed
