#include "base/parallel.hpp"

#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <latch>
#include <thread>

#include "support/catch.hpp"

namespace glmfeed::test {
namespace {

// Returns only if `count` calls run at once.
void meet_in_loop(size_t count) {
  std::latch all(static_cast<ptrdiff_t>(count));
  for_each_index(count, count, [&](size_t /*index*/) { all.arrive_and_wait(); });
}

TEST_CASE("Nested loops from several threads call each index once", "[parallel]") {
  std::vector<int> calls(size_t{3} * 20 * 50);
  {
    std::array<std::jthread, 3> callers;
    for (size_t c = 0; c < callers.size(); ++c) {
      callers.at(c) = std::jthread([&, c] {
        for_each_index(20, 4, [&](size_t i) {
          for_each_index(50, 3, [&](size_t j) { ++calls[(c * 20 + i) * 50 + j]; });
        });
      });
    }
  }
  CHECK(calls == std::vector(calls.size(), 1));
}

TEST_CASE("A loop gets more threads than there are cores", "[parallel]") {
  meet_in_loop(std::thread::hardware_concurrency() + 8);
}

TEST_CASE("A loop uses no more threads than it asks for", "[parallel]") {
  meet_in_loop(8);
  std::vector<std::thread::id> ids(1000);
  for_each_index(ids.size(), 2, [&](size_t i) {
    ids[i] = std::this_thread::get_id();
    std::this_thread::yield();
  });
  std::ranges::sort(ids);
  CHECK(std::unique(ids.begin(), ids.end()) - ids.begin() <= 2);
}

TEST_CASE("A loop throws the error of its lowest index", "[parallel]") {
  std::latch all(4);
  const auto fail = [&](size_t i) {
    all.arrive_and_wait();
    if (i > 0) throw input_error("index {}", i);
  };
  check_error([&] { for_each_index(4, 4, fail); }, "index 1");
}

#ifndef __SANITIZE_THREAD__  // It allows no threads in the child of a process that has some.
TEST_CASE("A forked child gets threads of its own", "[parallel]") {
  meet_in_loop(4);
  const pid_t child = ::fork();
  if (child == 0) {
    ::alarm(60);
    meet_in_loop(4);
    ::_exit(0);
  }
  int status = -1;
  ::waitpid(child, &status, 0);
  CHECK(status == 0);
}
#endif

}  // namespace
}  // namespace glmfeed::test
