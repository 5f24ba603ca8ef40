// Spreads a loop over the threads of a pool that the whole process shares.
#pragma once

#include <cstddef>
#include <functional>

namespace glmfeed {

// Calls `call(i)` for each i below `count`, on up to `threads` threads, counting the caller's.
// `threads` may exceed the cores, for calls that wait on a network. Loops may be nested, run from
// several threads at once, or run after fork(). Once a call throws, no more are started, and the
// caller gets the exception of the lowest index.
void for_each_index(size_t count, size_t threads, const std::function<void(size_t)>& call);

}  // namespace glmfeed
