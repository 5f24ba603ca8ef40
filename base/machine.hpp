// The memory and cores that this process may use, in a container too.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace glmfeed {

// The limit that `ulimit -v` sets on this process's addresses, if any.
std::optional<int64_t> address_limit_bytes();

// `root` is where /proc and /sys are found.

// The smaller of the machine's available memory and the limits of this process's cgroups.
int64_t usable_memory_bytes(const std::string& root = "/");

// The cores in the process's affinity mask, or fewer if a cgroup has a CPU quota.
int64_t usable_cores(const std::string& root = "/");

}  // namespace glmfeed
