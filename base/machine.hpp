// The memory and cores that this process may use, in a container too.
#pragma once

#include <cstdint>
#include <string>

namespace glmfeed {

// `root` is where /proc and /sys are found.

// The least of the machine's available memory and the limits of this process's control groups.
int64_t usable_memory_bytes(const std::string& root = "/");

// The cores that the process may run on, or fewer if a control group rations its time.
int64_t usable_cores(const std::string& root = "/");

}  // namespace glmfeed
