#include "trainer/feed/stats.hpp"

#include "support/catch.hpp"

namespace glmfeed::test {
namespace {

TEST_CASE("A round's time goes to the stages where its batches waited") {
  trainer::StageClock clock;
  clock.start_round(10);
  clock.add(trainer::Stage::producers, 6, 11);
  clock.add(trainer::Stage::link, 2, 14);
  clock.start_round(15);
  const trainer::StageTimes shares = clock.shares(17);
  CHECK(shares[trainer::Stage::producers] == 3);
  CHECK(shares[trainer::Stage::link] == 1);
  CHECK(shares[trainer::Stage::solver] == 3);
}

}  // namespace
}  // namespace glmfeed::test
