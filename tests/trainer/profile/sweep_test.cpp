#include "trainer/profile/sweep.hpp"

#include "support/catch.hpp"

namespace glmfeed::test {
namespace {

TEST_CASE("The recommendation is the cheapest setting near the best rate") {
  const auto point = [](int64_t producers, int64_t prefetch, int64_t bytes) {
    return trainer::SweepPoint{
        producers, 1, mebibyte, prefetch, {.throughput = {1, {.bytes = bytes}}}};
  };
  CHECK(trainer::recommend(
            {point(1, 2, 94), point(2, 16, 99), point(2, 8, 96), point(4, 5, 100)}) == 2);
}

TEST_CASE("Doublings start at 1 and end at the limit") {
  CHECK(trainer::doublings(6) == std::vector<int64_t>{1, 2, 4, 6});
}

}  // namespace
}  // namespace glmfeed::test
