#include "base/machine.hpp"

#include <sched.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <thread>
#include <vector>

#include "base/bytes.hpp"

namespace glmfeed {
namespace {

namespace fs = std::filesystem;

// The folders of this process's cgroups and of their ancestors, for cgroup v1 and v2. In a
// container the deeper ones do not exist, and the mount point itself is the container's cgroup.
std::vector<fs::path> cgroup_folders(const fs::path& root, const std::string& controller) {
  std::vector<fs::path> folders;
  std::ifstream groups(root / "proc/self/cgroup");
  for (std::string id, names, path; std::getline(groups, id, ':') &&
                                    std::getline(groups, names, ':') &&
                                    std::getline(groups, path);) {
    if (!names.empty() && ("," + names + ",").find("," + controller + ",") == std::string::npos) {
      continue;
    }
    folders.push_back(root / "sys/fs/cgroup" / (names.empty() ? "" : controller));
    for (const fs::path& part : fs::path(path).relative_path()) {
      folders.push_back(folders.back() / part);
    }
  }
  return folders;
}

// The numbers that a file starts with. "max" and an absent file give none.
std::vector<int64_t> read_numbers(const fs::path& path) {
  std::vector<int64_t> numbers;
  std::ifstream file(path);
  for (int64_t number = 0; file >> number;) numbers.push_back(number);
  return numbers;
}

}  // namespace

std::optional<int64_t> address_limit_bytes() {
  rlimit limit{};
  if (::getrlimit(RLIMIT_AS, &limit) != 0 || limit.rlim_cur == RLIM_INFINITY) return std::nullopt;
  return static_cast<int64_t>(limit.rlim_cur);
}

int64_t usable_memory_bytes(const std::string& root) {
  int64_t bytes = ::sysconf(_SC_PHYS_PAGES) * ::sysconf(_SC_PAGESIZE);
  std::ifstream info(fs::path(root) / "proc/meminfo");
  for (std::string word; info >> word;) {
    if (int64_t size = 0; word == "MemAvailable:" && info >> size) bytes = size * kibibyte;
  }
  for (const fs::path& folder : cgroup_folders(root, "memory")) {
    for (const char* name : {"memory.max", "memory.high", "memory.limit_in_bytes"}) {
      for (const int64_t limit : read_numbers(folder / name)) bytes = std::min(bytes, limit);
    }
  }
  // Stacks and libraries take much of a limit on address space.
  if (const auto limit = address_limit_bytes()) bytes = std::min(bytes, *limit / 2);
  return bytes;
}

int64_t usable_cores(const std::string& root) {
  cpu_set_t allowed;
  int64_t cores = ::sched_getaffinity(0, sizeof(allowed), &allowed) == 0
                      ? CPU_COUNT(&allowed)
                      : static_cast<int64_t>(std::thread::hardware_concurrency());
  for (const fs::path& folder : cgroup_folders(root, "cpu")) {
    std::vector<int64_t> quota = read_numbers(folder / "cpu.max");
    for (const char* name : {"cpu.cfs_quota_us", "cpu.cfs_period_us"}) {
      for (const int64_t number : read_numbers(folder / name)) quota.push_back(number);
    }
    if (quota.size() == 2 && quota[0] > 0 && quota[1] > 0) {
      cores = std::min(cores, (quota[0] + quota[1] - 1) / quota[1]);
    }
  }
  return std::max<int64_t>(1, cores);
}

}  // namespace glmfeed
