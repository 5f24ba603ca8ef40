#include <algorithm>
#include <cmath>

#include "support/catch.hpp"
#include "trainer/family/scalar_math.hpp"

namespace glmfeed::test {
namespace {

using trainer::scalar::point;

std::vector<trainer::Likelihood> all_pairs() {
  std::vector<trainer::Likelihood> pairs{{trainer::Family::tweedie, trainer::Link::log, 2.7},
                                         {trainer::Family::tweedie, trainer::Link::log, 0}};
  for (int family = 0; family < static_cast<int>(trainer::Family::multinomial); ++family) {
    for (size_t link = 0; link < trainer::names_of(trainer::Link{}).size(); ++link) {
      pairs.emplace_back(static_cast<trainer::Family>(family), static_cast<trainer::Link>(link));
    }
  }
  std::erase_if(
      pairs, [](trainer::Likelihood pair) { return !trainer::takes_link(pair.family, pair.link); });
  return pairs;
}

double observed(trainer::Likelihood likelihood, double y, double eta) {
  return point(trainer::RowRule{likelihood, trainer::Measure::observed}, y, eta).curvature -
         point(trainer::RowRule{likelihood, trainer::Measure::observed_negated}, y, eta).curvature;
}

TEST_CASE("Slopes and curvatures match finite differences") {
  const trainer::Likelihood pair = GENERATE(from_range(all_pairs()));
  const double y = std::max(GENERATE(0.0, 0.3, 1.0), pair.power() < 2 ? 0 : 0.1);
  const double eta = trainer::predictor_at(pair.link, GENERATE(0.02, 0.5, 0.9));
  INFO(name_of(pair.family) << ", " << name_of(pair.link) << ", y " << y << ", eta " << eta);
  constexpr double step = 1e-6;
  const trainer::scalar::Point below = point(pair, y, eta - step);
  const trainer::scalar::Point above = point(pair, y, eta + step);
  const auto near = [](double change) {
    return Approx(change / (2 * step)).epsilon(1e-6).margin(1e-7);
  };
  CHECK(point(pair, y, eta).slope == near(above.loss - below.loss));
  CHECK(observed(pair, y, eta) == near(above.slope - below.slope));
  // The second derivative is linear in y, so its expectation is its value at the mean.
  const double working_y = trainer::is_strictly_convex(pair) ? y : trainer::mean_at(pair.link, eta);
  CHECK(point(pair, y, eta).curvature == Approx(observed(pair, working_y, eta)).margin(1e-12));
  CHECK(point(pair, 0.3, trainer::predictor_at(pair.link, 0.3)).loss == Approx(0).margin(1e-14));
}

TEST_CASE("A mean outside the family's range has an infinite loss") {
  CHECK(std::isinf(point({trainer::Family::poisson, trainer::Link::identity}, 0, -1).loss));
  CHECK(std::isinf(point({trainer::Family::gamma, trainer::Link::inverse}, 1, -1).loss));
  CHECK(std::isinf(point({trainer::Family::binomial, trainer::Link::log}, 1, 0.1).loss));
}

TEST_CASE("The probit and cloglog hold far in their tails") {
  // SciPy's log_ndtr gives these.
  CHECK(point({trainer::Family::binomial, trainer::Link::probit}, 1, -40).loss ==
        Approx(804.6084420137538).epsilon(1e-13));
  CHECK(point({trainer::Family::binomial, trainer::Link::probit}, 0, 10).loss ==
        Approx(53.23128515051247).epsilon(1e-13));
  CHECK(point({trainer::Family::binomial, trainer::Link::cloglog}, 1, -900).loss == 900);
  CHECK(point({trainer::Family::binomial, trainer::Link::cloglog}, 1, 900).curvature == 0);
}

TEST_CASE("The loss is half the deviance, so it is zero at the observed mean") {
  const trainer::Family family =
      GENERATE(trainer::Family::gaussian, trainer::Family::binomial, trainer::Family::poisson);
  CHECK(point(family, 0.3, trainer::predictor_at(trainer::default_link(family), 0.3)).loss ==
        Approx(0).margin(1e-15));
  CHECK(point(trainer::Family::poisson, 2, 0).loss == Approx(2 * std::log(2) - 1).epsilon(1e-14));
  CHECK(point(trainer::Family::binomial, 1, 0).loss == Approx(std::log(2)).epsilon(1e-14));
}

TEST_CASE("A link and its inverse agree, also far out") {
  const trainer::Link link = GENERATE(
      trainer::Link::identity, trainer::Link::logit, trainer::Link::log, trainer::Link::softplus,
      trainer::Link::probit, trainer::Link::cloglog, trainer::Link::inverse);
  const double mean = GENERATE(1e-200, 1e-5, 0.9);
  CHECK(trainer::mean_at(link, trainer::predictor_at(link, mean)) / mean ==
        Approx(1).epsilon(1e-12));
}

TEST_CASE("Extreme values keep their precision") {
  CHECK(point(trainer::Family::binomial, 1, 50).loss / std::exp(-50) == Approx(1).epsilon(1e-14));
  CHECK(point(trainer::Family::binomial, 1, 50).slope / std::exp(-50) == Approx(-1).epsilon(1e-14));
  CHECK(point(trainer::Family::binomial, 0, 1e5).loss == 1e5);
  CHECK(point({trainer::Family::poisson, trainer::Link::softplus}, 1, -800).slope == -1);
  CHECK(point(trainer::Family::poisson, 1e12, std::log(1e12 + 1e6)).loss ==
        Approx(0.5).epsilon(1e-5));
}

}  // namespace
}  // namespace glmfeed::test
