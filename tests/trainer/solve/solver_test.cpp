#include "trainer/solve/solver.hpp"

#include <cmath>

#include "support/catch.hpp"
#include "support/conformance.hpp"
#include "support/data.hpp"
#include "trainer/backend/reference/reference.hpp"

namespace glmfeed::test {
namespace {

trainer::Problem problem_of(const trainer::ModelSpec& spec, const Matrix& x,
                            std::vector<double> classes = {}) {
  trainer::Problem problem{.spec = spec,
                           .rows = std::ssize(x),
                           .centre = std::vector<double>(x[0].size()),
                           .classes = std::move(classes)};
  problem.outputs = {{.null_coefficients = std::vector<double>(problem.size())}};
  return problem;
}

// Answers the solver's queries until it stops.
trainer::Solution answer(trainer::Solver& solver, const Matrix& x, const Matrix& y) {
  const auto evaluator = trainer::make_reference_evaluator();
  const auto batch = make_batch(x, y, 3);
  for (int passes = 0; const std::optional<trainer::Query> query = solver.ask(); ++passes) {
    REQUIRE(passes < 200);
    solver.tell(evaluate(*evaluator, *query, {batch}));
  }
  return solver.solution();
}

// With a diagonal the solver gets no whole Hessian, so it proves convergence by Hessian products.
trainer::Solution solve_by_asking(const trainer::ModelSpec& spec, const Matrix& x, const Matrix& y,
                                  trainer::SumsWanted curvature, std::vector<double> classes = {}) {
  const trainer::Plan plan{
      trainer::has_hessian(curvature) ? trainer::Method::newton : trainer::Method::lbfgs, curvature,
      0, 10};
  return answer(
      *trainer::make_descent_solver(problem_of(spec, x, std::move(classes)), {plan, 1e-13}), x, y);
}

void check_optimum(const trainer::Solution& solution, const std::vector<double>& expected) {
  CHECK(solution.stop == trainer::Stop::converged);
  REQUIRE(solution.coefficients.at(0).size() == expected.size());
  for (size_t a = 0; a < expected.size(); ++a) {
    CHECK(solution.coefficients[0][a] ==
          Approx(expected[a]).epsilon(0).margin(expected[a] == 0 ? 0 : 1e-5));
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

TEST_CASE("One Hessian of all rows ends a large fit in three passes", "[solver]") {
  const Matrix x = random_matrix(40'000, 4, 1);
  const Matrix noise = random_matrix(40'000, 1, 2);
  Matrix y;
  for (size_t i = 0; i < x.size(); ++i)
    y.push_back({x[i][0] - x[i][1] > 3 * noise[i][0] ? 1. : 0.});
  const auto all = make_batch(x, y, 3);
  const auto sample = make_batch({x.begin(), x.begin() + 2000}, {y.begin(), y.begin() + 2000}, 3);
  const auto evaluator = trainer::make_reference_evaluator();
  std::vector<trainer::SumsWanted> passes;
  const auto solve = [&](bool saves_passes) {
    trainer::Plan plan{trainer::Method::lbfgs, trainer::SumsWanted::hessian, 2000, 10};
    plan.saves_passes = saves_passes;
    const auto solver =
        trainer::make_descent_solver(problem_of({trainer::Family::binomial}, x), {plan, 1e-9});
    passes.clear();
    while (const std::optional<trainer::Query> query = solver->ask()) {
      if (query->rows == trainer::Rows::all) passes.push_back(query->columns[0].wanted);
      solver->tell(
          evaluate(*evaluator, *query, {query->rows == trainer::Rows::all ? all : sample}));
    }
    return solver->solution();
  };
  const trainer::Solution usual = solve(false);
  CHECK(passes.size() > 3);
  check_optimum(solve(true), usual.coefficients[0]);
  using enum trainer::SumsWanted;
  CHECK(passes == std::vector{gradient, hessian, gradient});
}

TEST_CASE("A multinomial model fits the log-odds against its first class", "[solver]") {
  const Matrix x{{0}, {0}, {0}, {0}, {0}, {1}, {1}, {1}, {1}, {1}};
  const Matrix y{{0}, {1}, {1}, {2}, {2}, {0}, {1}, {2}, {2}, {2}};
  check_optimum(solve_by_asking({trainer::Family::multinomial}, x, y, trainer::SumsWanted::hessian,
                                {0, 1, 2}),
                {0, 0, std::log(2), -std::log(2), std::log(2), std::log(1.5)});
}

TEST_CASE("A solver reports separation, and a repeated feature", "[solver]") {
  const auto curvature = GENERATE(trainer::SumsWanted::hessian, trainer::SumsWanted::diagonal);
  CHECK(solve_by_asking({trainer::Family::binomial}, {{-2}, {-1}, {1}, {2}}, {{0}, {0}, {1}, {1}},
                        curvature)
            .stop == trainer::Stop::separation);
  const trainer::Solution solution =
      solve_by_asking({}, {{0, 0}, {1, 2}, {2, 4}}, {{1}, {4}, {4}}, curvature);
  check_optimum(solution, {1.5, 1.5, 0});
  CHECK(solution.aliased == std::vector<int64_t>{1});
}

TEST_CASE("Products find a narrow direction that a diagonal hides", "[solver]") {
  // The target is the small difference of two large columns.
  Matrix x = random_matrix(60, 4, 1);
  Matrix y;
  for (std::vector<double>& row : x) {
    y.push_back({2 * row[1] + row[2] + 3 * row[3] + 4});
    row[0] *= 1e5;
    row[1] += row[0];
  }
  check_optimum(solve_by_asking({}, x, y, trainer::SumsWanted::diagonal), {4, -2, 2, 1, 3});
}

TEST_CASE("A path on working sets reaches what a whole Hessian does at each alpha", "[solver]") {
  const Matrix x = random_matrix(40, 300, 1);
  Matrix y = random_matrix(40, 1, 2);
  for (size_t i = 0; i < y.size(); ++i) y[i][0] += 2 * x[i][7] - x[i][250];
  trainer::ModelSpec spec{.alpha = 9, .l1_ratio = GENERATE(1.0, 0.6)};
  const trainer::SolverSettings settings{
      .plan = {.max_working_set = 4096}, .tolerance = 1e-11, .alphas = {9, 1, 0.3, 0.1, 0.03}};
  const trainer::Solution path =
      answer(*trainer::make_exact_solver(problem_of(spec, x), settings), x, y);
  for (size_t i = 0; i < settings.alphas.size(); ++i) {
    spec.alpha = settings.alphas[i];
    REQUIRE(path.path.at(i).has_converged);
    check_optimum({.stop = trainer::Stop::converged, .coefficients = path.path[i].coefficients},
                  solve_by_asking(spec, x, y, trainer::SumsWanted::hessian).coefficients[0]);
  }
}

TEST_CASE("A lasso that outgrows its working set goes on without one", "[solver]") {
  const Matrix x = random_matrix(60, 30, 1);
  const Matrix y = random_matrix(60, 1, 2);
  const trainer::ModelSpec spec{.alpha = 0.02, .l1_ratio = 1};
  const trainer::Plan plan{trainer::Method::lbfgs, trainer::SumsWanted::diagonal, 0, 10, 0, 1, 8};
  check_optimum(answer(*trainer::make_exact_solver(problem_of(spec, x), {plan, 1e-11}), x, y),
                solve_by_asking(spec, x, y, trainer::SumsWanted::hessian).coefficients[0]);
}

}  // namespace
}  // namespace glmfeed::test
