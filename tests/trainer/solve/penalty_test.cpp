#include "trainer/solve/penalty.hpp"

#include <cmath>

#include "support/catch.hpp"
#include "support/data.hpp"
#include "trainer/solve/proximal_newton.hpp"

namespace glmfeed::test {
namespace {

// The features are a number and a category of two, so the groups are {1} and {2, 3}.
trainer::Problem penalized(double alpha, double l1_ratio, bool is_grouped) {
  const std::vector<data::Input> inputs{
      {"x"}, {"k", data::Role::feature, data::InputKind::category, {"a", "b", "c"}}};
  return {.spec = {.alpha = alpha, .l1_ratio = l1_ratio, .group_lasso = is_grouped},
          .centre = {0, 0, 0},
          .outputs = {{}},
          .design = design::Design(inputs, false)};
}

void check_near(const trainer::Vector& actual, const trainer::Vector& expected) {
  REQUIRE(actual.size() == expected.size());
  for (size_t a = 0; a < actual.size(); ++a)
    CHECK(actual[a] == Approx(expected[a]).epsilon(0).margin(1e-12));
}

TEST_CASE("A penalty's value is its formula, without the intercept", "[penalty]") {
  const trainer::Vector w{100, -2, 3, 4};
  CHECK(trainer::Penalty(penalized(2, 0, false)).value(w) == 29);
  CHECK(trainer::Penalty(penalized(2, 0.25, false)).value(w) == 0.75 * 29 + 0.5 * 9);
  CHECK(trainer::Penalty(penalized(2, 1, true)).value(w) == Approx(2 * (2 + std::sqrt(2) * 5)));
}

TEST_CASE("The proximal step thresholds each coefficient, or each group", "[penalty]") {
  trainer::Vector w{100, -0.5, 3, -4};
  trainer::Penalty(penalized(1, 1, false)).proximal_step(w, {1, 1, 1, 4}, 0.5);
  check_near(w, {100, 0, 2.5, -2});
  w = {100, -0.5, 3, -4};
  trainer::Penalty(penalized(1, 1, true)).proximal_step(w, {1, 1, 1, 1}, 1);
  const double share = 1 - std::sqrt(2) / 5;
  check_near(w, {100, 0, 3 * share, -4 * share});
}

TEST_CASE("The zeroing strength is the least at which 0 is optimal", "[penalty]") {
  const bool is_grouped = GENERATE(false, true);
  const trainer::Vector gradient{0, 1, 3, -4};
  const double strength = trainer::Penalty(penalized(0, 1, is_grouped)).zeroing_strength(gradient);
  CHECK(strength == Approx(is_grouped ? 5 / std::sqrt(2) : 4));
  const auto is_optimal_at = [&](double alpha) {
    const trainer::Vector zeros(4);
    return trainer::Penalty(penalized(alpha, 1, is_grouped)).least_subgradient(zeros, gradient) ==
           zeros;
  };
  CHECK(is_optimal_at(1.001 * strength));
  CHECK_FALSE(is_optimal_at(0.999 * strength));
}

TEST_CASE("The duality gap bounds the distance to the minimum, and is 0 there", "[penalty]") {
  // With a loss of |w - y|² / 2, the minimum is y thresholded by the lasso, over 1 + ridge.
  const bool has_ridge = GENERATE(true, false);
  const trainer::Problem problem = has_ridge ? penalized(2, 0.5, false) : penalized(1, 1, false);
  const trainer::Penalty penalty(problem);
  const trainer::Vector y{0, 0.5, 3, -5};
  const trainer::Vector best = trainer::scaled(has_ridge ? 1 : 2, {0, 0, 1, -2});
  const auto objective_and_gap = [&](const trainer::Vector& w) {
    trainer::Vector miss = w;
    trainer::add_scaled(miss, -1, y);
    const double objective = trainer::dot(miss, miss) / 2 + penalty.value(w);
    return std::pair{objective,
                     penalty.duality_gap({w, objective, penalty.smooth_gradient(w, miss)})};
  };
  const auto [least, gap_at_best] = objective_and_gap(best);
  CHECK(gap_at_best == 0);
  for (trainer::Vector w : random_matrix(50, 4, 1, 0.7)) {
    w[0] = 0;
    const auto [objective, gap] = objective_and_gap(w);
    CHECK(objective - least <= gap);
    CHECK(std::isfinite(gap));
  }
  CHECK(trainer::Penalty(penalized(0, 1, false)).duality_gap({y, 1, y}) == trainer::infinity);
}

TEST_CASE("A proximal Newton step meets the optimality conditions of its model", "[penalty]") {
  const bool is_grouped = GENERATE(false, true);
  const trainer::Problem problem = penalized(1, 1, is_grouped);
  const trainer::Quadratic model{{{0, 4, 0}}, {2, 1, 0, 0, 1, 3, 1, 0, 0, 1, 4, 2, 0, 0, 2, 5}};
  const trainer::Vector gradient{1, -0.25, -6, 9};
  const trainer::Vector w = trainer::proximal_newton_step(problem, trainer::Penalty(problem), model,
                                                          trainer::Vector(4), gradient);
  trainer::Vector slope = model.multiply(w);
  trainer::add_scaled(slope, 1, gradient);
  CHECK(slope[0] == Approx(0).margin(1e-9));
  CHECK((w[1] == 0 ? std::abs(slope[1]) - 1 : std::abs(slope[1] + std::copysign(1, w[1]))) < 1e-4);
  for (const size_t a : {2, 3}) {
    const double pull =
        is_grouped ? std::sqrt(2) * w[a] / std::hypot(w[2], w[3]) : std::copysign(1, w[a]);
    CHECK(slope[a] == Approx(-pull).epsilon(0).margin(1e-4));
  }
}

TEST_CASE("A masked feature has no gradient", "[penalty]") {
  trainer::Problem problem = penalized(2, 0, false);
  problem.outputs[0].allowed = {true, false, true};
  check_near(trainer::Penalty(problem, 0).smooth_gradient({1, 1, 0, -1}, {5, 5, 5, 5}),
             {5, 7, 0, 3});
}

}  // namespace
}  // namespace glmfeed::test
