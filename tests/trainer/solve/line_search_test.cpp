#include "trainer/solve/line_search.hpp"

#include <cmath>

#include "support/catch.hpp"

namespace glmfeed::test {
namespace {

TEST_CASE("A step that overshoots a Poisson mean is shortened to its optimum", "[solver]") {
  const double count = 50;
  const trainer::Problem problem{.spec = {trainer::Family::poisson}, .outputs = {{}}};
  const auto sums_at = [&](double eta) {
    return trainer::ColumnSums{.loss = std::exp(eta) - count * eta,
                               .gradient = {std::exp(eta) - count}};
  };
  trainer::LineSearch search(trainer::Penalty(problem), {0});
  search.begin(sums_at(0), 1);
  search.step = {GENERATE(9.0, 30.0)};
  const trainer::Iterate trial = search.iterate(search.end(), sums_at(search.step[0]), 1);
  REQUIRE(!search.accepts(trial));
  REQUIRE(search.shorten(trial, 0));
  CHECK(search.step[0] == Approx(std::log(count)).epsilon(1e-9));
}

}  // namespace
}  // namespace glmfeed::test
