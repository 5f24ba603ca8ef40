#include "trainer/solve/curvature.hpp"

#include "support/catch.hpp"

namespace glmfeed::test {
namespace {

auto from_sums(const trainer::Vector& sums, trainer::SumsWanted wanted, double weight,
               int64_t features, double alpha = 0) {
  const trainer::Problem problem{.spec = {.alpha = alpha}, .centre = trainer::Vector(features)};
  return trainer::Curvature::from_sums({sums, wanted, weight}, trainer::Penalty(problem));
}

TEST_CASE("A Hessian is solved with its penalty, which spares the intercept") {
  // Over 2 rows and with alpha 1, this is [[2, 1], [1, 4]].
  const auto curvature = from_sums({4, 0, 2, 6}, trainer::SumsWanted::hessian, 2, 1, 1);
  const trainer::Vector step = curvature->solve({4, 9});
  CHECK(step[0] == Approx(1).epsilon(1e-14));
  CHECK(step[1] == Approx(2).epsilon(1e-14));
}

TEST_CASE("With one feature, the diagonal form is the whole Hessian") {
  const auto curvature = from_sums({4, 2, 4, 6}, trainer::SumsWanted::diagonal, 2, 1, 1);
  const trainer::Vector step = curvature->solve({4, 9});
  CHECK(step[0] == Approx(1).epsilon(1e-14));
  CHECK(step[1] == Approx(2).epsilon(1e-14));
  const trainer::Problem problem{.spec = {.alpha = 1}, .centre = {0}};
  CHECK(curvature->gap_bound({.gradient = {4, 9}}, trainer::Penalty(problem)) >=
        (4 * 1 + 9 * 2) / 2.0);
}

TEST_CASE("Of two equal features the second is skipped, but never on rough sums") {
  const trainer::Vector sums{1, 0, 0, 0, 0, 2, 0, 0, 0, 2, 2, 0, 0, 0, 0, 5};
  const auto exact = from_sums(sums, trainer::SumsWanted::hessian, 1, 3);
  CHECK(exact->skipped == std::vector<int64_t>{2});
  const trainer::Vector step = exact->solve({1, 4, 4, 10});
  CHECK(step[1] == Approx(2));
  CHECK(step[2] == 0);
  CHECK(step[3] == Approx(2));
  CHECK_FALSE(from_sums(sums, trainer::SumsWanted::rough_hessian, 1, 3)->is_sound);
}

}  // namespace
}  // namespace glmfeed::test
