#include "support/catch.hpp"
#include "trainer/glm/scalar_math.hpp"

namespace glmfeed::test {
namespace {

using scalar::point;

TEST_CASE("Slopes and curvatures match finite differences") {
  const Likelihood family = GENERATE(as<Likelihood>(), Family::gaussian, Family::binomial,
                                     Family::poisson, Likelihood(Family::poisson, Link::softplus));
  const double y = GENERATE(0.0, 0.3, 1.0);
  const double eta = GENERATE(-4.0, -0.5, 0.0, 2.0);
  constexpr double step = 1e-5;
  const scalar::Point below = point(family, y, eta - step);
  const scalar::Point above = point(family, y, eta + step);
  CHECK(point(family, y, eta).slope == Approx((above.loss - below.loss) / (2 * step)).margin(1e-8));
  CHECK(point(family, y, eta).curvature ==
        Approx((above.slope - below.slope) / (2 * step)).margin(1e-8));
}

TEST_CASE("The loss is half the deviance, so it is zero at the observed mean") {
  const Family family = GENERATE(Family::gaussian, Family::binomial, Family::poisson);
  CHECK(point(family, 0.3, predictor_at(default_link(family), 0.3)).loss ==
        Approx(0).margin(1e-15));
  CHECK(point(Family::poisson, 2, 0).loss == Approx(2 * std::log(2) - 1).epsilon(1e-14));
  CHECK(point(Family::binomial, 1, 0).loss == Approx(std::log(2)).epsilon(1e-14));
}

TEST_CASE("A link and its inverse agree, also far out") {
  const Link link = GENERATE(Link::identity, Link::logit, Link::log, Link::softplus);
  const double mean = GENERATE(1e-200, 1e-5, 0.9);
  CHECK(mean_at(link, predictor_at(link, mean)) / mean == Approx(1).epsilon(1e-12));
  CHECK(point({Family::poisson, Link::softplus}, 1, -800).slope == -1);
}

TEST_CASE("Extreme values keep their precision") {
  CHECK(point(Family::binomial, 1, 50).loss / std::exp(-50) == Approx(1).epsilon(1e-14));
  CHECK(point(Family::binomial, 1, 50).slope / std::exp(-50) == Approx(-1).epsilon(1e-14));
  CHECK(point(Family::binomial, 0, 1e5).loss == 1e5);
  CHECK(point(Family::poisson, 1e12, std::log(1e12 + 1e6)).loss == Approx(0.5).epsilon(1e-5));
}

}  // namespace
}  // namespace glmfeed::test
