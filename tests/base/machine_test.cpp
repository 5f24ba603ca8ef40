#include "base/machine.hpp"

#include "support/catch.hpp"
#include "support/data.hpp"

namespace glmfeed::test {
namespace {

TEST_CASE("The tightest limit of any enclosing control group counts") {
  Folder root;
  root.write("proc/meminfo", "MemTotal: 9000000 kB\nMemAvailable: 4000000 kB\n");
  SECTION("none") {
    root.write("proc/self/cgroup", "0::/\n");
    root.write("sys/fs/cgroup/memory.max", "max\n");
    CHECK(usable_memory_bytes(root.path()) == 4'096'000'000);
  }
  SECTION("version 2") {
    root.write("proc/self/cgroup", "0::/pod/container\n");
    root.write("sys/fs/cgroup/pod/memory.max", "300000000\n");
    root.write("sys/fs/cgroup/pod/container/memory.max", "max\n");
    root.write("sys/fs/cgroup/pod/cpu.max", "50000 100000\n");
    CHECK(usable_memory_bytes(root.path()) == 300'000'000);
    CHECK(usable_cores(root.path()) == 1);
  }
  SECTION("version 1, where a container sees only its own group") {
    root.write("proc/self/cgroup", "4:memory:/docker/abc\n3:cpu,cpuacct:/docker/abc\n");
    root.write("sys/fs/cgroup/memory/memory.limit_in_bytes", "200000000\n");
    root.write("sys/fs/cgroup/cpu/cpu.cfs_quota_us", "100000\n");
    root.write("sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000\n");
    CHECK(usable_memory_bytes(root.path()) == 200'000'000);
    CHECK(usable_cores(root.path()) == 1);
  }
}

}  // namespace
}  // namespace glmfeed::test
