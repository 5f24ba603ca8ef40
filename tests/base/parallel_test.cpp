#include "base/parallel.hpp"

#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <latch>
#include <set>
#include <thread>
#include <vector>

#include "support/catch.hpp"

namespace glmfeed::test {
namespace {

size_t count_threads(const std::vector<std::thread::id>& ids) {
  return std::set(ids.begin(), ids.end()).size();
}

// Returns only if `count` calls run at once, and then gives the number of threads that ran them.
size_t meet_in_loop(size_t count) {
  std::latch all(static_cast<ptrdiff_t>(count));
  std::vector<std::thread::id> ids(count);
  for_each_index(count, count, [&](size_t i) {
    ids[i] = std::this_thread::get_id();
    all.arrive_and_wait();
  });
  return count_threads(ids);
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
  const size_t threads = std::thread::hardware_concurrency() + 8;
  CHECK(meet_in_loop(threads) == threads);
}

TEST_CASE("A loop uses no more threads than it asks for", "[parallel]") {
  meet_in_loop(8);  // The pool now has threads to spare.
  std::vector<std::thread::id> ids(1000);
  for_each_index(ids.size(), 2, [&](size_t i) {
    ids[i] = std::this_thread::get_id();
    std::this_thread::yield();
  });
  CHECK(count_threads(ids) <= 2);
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
