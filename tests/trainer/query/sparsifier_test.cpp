#include "trainer/query/sparsifier.hpp"

#include <cmath>

#include "support/catch.hpp"
#include "support/data.hpp"

namespace glmfeed::test {
namespace {

TEST_CASE("Top-k takes the largest entries of the vector plus the memory") {
  const int64_t size = GENERATE(1, 7, 9, 700);
  const bool has_memory = GENERATE(true, false);
  trainer::Sparsifier sparsifier(size, {3, false, has_memory}, 0);
  std::vector<double> memory(size);
  for (const std::vector<double>& step : random_matrix(200, size, 1, 0.3)) {
    if (!has_memory) memory.assign(size, 0);
    for (int64_t j = 0; j < size; ++j) {
      memory[j] += step[j];
      sparsifier.add(j, step[j]);
    }
    const int64_t waiting = size - std::ranges::count(memory, 0.0);
    const auto released = sparsifier.release();
    REQUIRE(std::ssize(released) == std::min<int64_t>(3, waiting));
    for (const auto [position, value] : released) {
      REQUIRE(value == std::ranges::max(memory, {}, [](double own) { return std::abs(own); }));
      REQUIRE(std::exchange(memory[position], 0) == value);
    }
  }
}

TEST_CASE("Random-k loses nothing, and comes to every entry") {
  trainer::Sparsifier sparsifier(50, {4, true, true}, 7);
  for (int64_t j = 0; j < 50; ++j) sparsifier.add(j, 1);
  std::vector<double> applied(50);
  CHECK(sparsifier.release().size() == 4);
  for (int turn = 0; turn < 300; ++turn) {
    for (const auto [position, value] : sparsifier.release()) applied[position] += value;
  }
  CHECK(std::ranges::count(applied, 1.0) == 46);
}

}  // namespace
}  // namespace glmfeed::test
