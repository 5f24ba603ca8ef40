#include "trainer/backend/cpu/thread_tuner.hpp"

#include <cmath>

#include "support/catch.hpp"

namespace glmfeed::test {
namespace {

TEST_CASE("A tuner settles at its fastest size, also when that changes") {
  trainer::cpu::ThreadTuner tuner(16);
  for (const int64_t fastest : {16, 2, 8, 1}) {
    int turns_at_fastest = 0;
    for (int turn = 0; turn < 160; ++turn) {
      turns_at_fastest += tuner.threads() == fastest ? 1 : 0;
      tuner.record(1 + std::abs(std::log2(tuner.threads()) - std::log2(fastest)));
    }
    CHECK(turns_at_fastest > 100);
  }
}

}  // namespace
}  // namespace glmfeed::test
