#include "trainer/profile/wait_times.hpp"

#include "support/catch.hpp"

namespace glmfeed::test {
namespace {

TEST_CASE("Quantiles of the waits are right to 3%") {
  trainer::WaitTimes waits;
  for (int i = 1000; i > 0; --i) waits.add(i * 1e-4);
  CHECK(waits.quantile(0.5) == Approx(0.05).epsilon(0.031));
  CHECK(waits.quantile(0.99) == Approx(0.099).epsilon(0.031));
  CHECK(waits.quantile(1) == 0.1);
}

}  // namespace
}  // namespace glmfeed::test
