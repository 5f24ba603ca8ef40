#include "trainer/solve/solver.hpp"

#include <cmath>

#include "support/catch.hpp"
#include "support/data.hpp"
#include "trainer/backend/reference/reference.hpp"

namespace glmfeed::test {
namespace {

// Answers the solver's queries until it stops.
trainer::Solution solve_by_asking(const trainer::ModelSpec& spec, const Matrix& x, const Matrix& y,
                                  trainer::SumsWanted curvature, std::vector<double> classes = {}) {
  trainer::Problem problem{.spec = spec,
                           .rows = std::ssize(x),
                           .centre = std::vector<double>(x[0].size()),
                           .classes = std::move(classes)};
  problem.outputs = {{.null_coefficients = std::vector<double>(problem.size())}};
  const trainer::Plan plan{
      trainer::has_hessian(curvature) ? trainer::Method::newton : trainer::Method::lbfgs, curvature,
      0, 10};
  const auto solver = trainer::make_descent_solver(problem, {plan, 1e-13});
  const auto evaluator = trainer::make_reference_evaluator();
  const auto batch = make_batch(x, y, 3);
  for (int passes = 0; const std::optional<trainer::Query> query = solver->ask(); ++passes) {
    REQUIRE(passes < 200);
    evaluator->begin(*query);
    evaluator->add(batch);
    solver->tell(evaluator->finish());
  }
  return solver->solution();
}

void check_optimum(const trainer::Solution& solution, const std::vector<double>& expected) {
  CHECK(solution.stop == trainer::Stop::converged);
  REQUIRE(solution.coefficients.at(0).size() == expected.size());
  for (size_t a = 0; a < expected.size(); ++a) {
    CHECK(solution.coefficients[0][a] == Approx(expected[a]).margin(expected[a] == 0 ? 0 : 1e-5));
  }
}

TEST_CASE("On orthonormal features the elastic net thresholds least squares", "[solver]") {
  const auto curvature = GENERATE(trainer::SumsWanted::hessian, trainer::SumsWanted::diagonal);
  const auto [alpha, l1_ratio] =
      GENERATE(table<double, double>({{0, 0}, {2, 0}, {1, 1}, {2, 0.5}, {0.5, 0.25}}));
  // y = 5 + 3 x1 - 0.5 x2, plus a residual that is orthogonal to both.
  const Matrix x{{1, 1}, {1, -1}, {-1, 1}, {-1, -1}};
  const Matrix y{{7.75}, {8.25}, {1.25}, {2.75}};
  const trainer::ModelSpec spec{.alpha = alpha, .l1_ratio = l1_ratio};
  const auto shrunk = [&](double size) {
    return std::max(0.0, size - spec.alpha * spec.l1_ratio) /
           (1 + spec.alpha * (1 - spec.l1_ratio));
  };
  check_optimum(solve_by_asking(spec, x, y, curvature), {5, shrunk(3), -shrunk(0.5)});
}

TEST_CASE("With one indicator, every family fits the means of its two groups", "[solver]") {
  const auto curvature = GENERATE(trainer::SumsWanted::hessian, trainer::SumsWanted::diagonal);
  const trainer::Family family =
      GENERATE(trainer::Family::binomial, trainer::Family::poisson, trainer::Family::gamma,
               trainer::Family::tweedie, trainer::Family::inverse_gaussian,
               trainer::Family::negative_binomial);
  INFO(name_of(family));
  // The means are 0.25 and 0.75, and so the odds are 1/3 and 3.
  const trainer::Solution solution =
      solve_by_asking({family}, {{0}, {0}, {1}, {1}}, {{0.1}, {0.4}, {0.6}, {0.9}}, curvature);
  check_optimum(solution, family == trainer::Family::binomial
                              ? std::vector{-std::log(3), std::log(9)}
                              : std::vector{std::log(0.25), std::log(3)});
}

TEST_CASE("A multinomial model fits the log-odds against its first class", "[solver]") {
  const Matrix x{{0}, {0}, {0}, {0}, {0}, {1}, {1}, {1}, {1}, {1}};
  const Matrix y{{0}, {1}, {1}, {2}, {2}, {0}, {1}, {2}, {2}, {2}};
  check_optimum(solve_by_asking({trainer::Family::multinomial}, x, y, trainer::SumsWanted::hessian,
                                {0, 1, 2}),
                {0, 0, std::log(2), -std::log(2), std::log(2), std::log(1.5)});
}

TEST_CASE("A solver reports separation, and a repeated feature", "[solver]") {
  const auto hessian = trainer::SumsWanted::hessian;
  CHECK(solve_by_asking({trainer::Family::binomial}, {{-2}, {-1}, {1}, {2}}, {{0}, {0}, {1}, {1}},
                        hessian)
            .stop == trainer::Stop::separation);
  const trainer::Solution solution =
      solve_by_asking({}, {{0, 0}, {1, 2}, {2, 4}}, {{1}, {4}, {4}}, hessian);
  check_optimum(solution, {1.5, 1.5, 0});
  CHECK(solution.aliased == std::vector<int64_t>{1});
}

}  // namespace
}  // namespace glmfeed::test
