// The bread of a table with absorbed or very many levels, which is never inverted whole.
#include <algorithm>

#include "trainer/infer/bread.hpp"
#include "trainer/solve/scaled_cholesky.hpp"

namespace glmfeed::trainer {
namespace {

constexpr int64_t max_bread_values = int64_t{1} << 27U;
constexpr int max_product_passes = 2000;

// Conjugate gradients for one column, with the approximate curvature as the preconditioner.
struct ColumnSolve {
  ColumnSolve(Vector right, const Curvature& curvature)
      : solved(right.size()), residual(std::move(right)), direction(curvature.solve(residual)) {}

  [[nodiscard]] bool is_settled() const { return !(size > 1e-14 * first_size); }
  void step(const Vector& product, const Curvature& curvature) {
    const double length = size / dot(direction, product);
    add_scaled(solved, length, direction);
    add_scaled(residual, -length, product);
    Vector next = curvature.solve(residual);
    const double last_size = std::exchange(size, dot(residual, next));
    add_scaled(next, size / last_size, direction);
    direction = std::move(next);
  }

  Vector solved;
  Vector residual;
  Vector direction;
  double size = dot(residual, direction);
  double first_size = size;
};

void solve_by_products(Bread& bread, const Penalty& penalty, Query base, const Curvature& curvature,
                       const SolverStatus& status, Passes& passes) {
  std::vector<ColumnSolve> solves;
  for (const int64_t a : bread.positions)
    solves.emplace_back(combination_at(a, penalty.problem()), curvature);
  base.columns.resize(1);
  for (int pass = 0; !std::ranges::all_of(solves, &ColumnSolve::is_settled); ++pass) {
    if (pass == max_product_passes)
      throw input_error(
          "[[std_errors]]: the categories' levels are too weakly linked to solve for them in {} "
          "passes",
          pass);
    Query query = base;
    std::vector<ColumnSolve*> open;
    for (ColumnSolve& solve : solves) {
      if (!solve.is_settled())
        query.columns.push_back(
            {.wanted = SumsWanted::product, .coefficients = open.emplace_back(&solve)->direction});
    }
    const Sums sums = passes.evaluate_all(std::move(query));
    passes.record(status, "solving for the errors");
    passes.solver_threads(passes.threads()).for_each(open.size(), [&](size_t i) {
      Vector product = scaled(1 / sums.weight, sums.columns[i + 1].gradient);
      penalty.add_product(open[i]->direction, product);
      open[i]->step(product, curvature);
    });
  }
  for (int64_t i = 0; const ColumnSolve& solve : solves)
    std::ranges::copy(solve.solved, bread.columns.col(i++).begin());
}

// Given all other coefficients, the levels of one category are independent.
void add_level_variances(Bread& bread, const design::Term& term, const Curvature& curvature,
                         const Penalty& penalty, double weight) {
  const ScaledCholesky factor(bread.covariance,
                              bread.covariance.diagonal().unaryExpr(&inverse_root));
  const auto with_others = bread.columns.middleRows(term.first + 1, term.size);
  Eigen::MatrixXd slopes = with_others.transpose();
  factor.solve_columns(slopes, {});
  bread.other_variances.assign(bread.columns.rows(), NAN);
  for (int64_t i = 0, a = term.first + 1; i < term.size; ++i, ++a) {
    if (std::ranges::binary_search(curvature.skipped, a)) continue;
    bread.other_variances[a] = 1 / (weight * (curvature.diagonal[a] + penalty.ridge_on(a))) +
                               with_others.row(i).dot(slopes.col(i));
  }
}

}  // namespace

bool infers_by_level(const Problem& problem) {
  return problem.design.absorbs() ||
         (problem.size() > max_inferred_coefficients && problem.design.has_levels() &&
          problem.sparse && problem.classes.empty());
}

std::optional<std::vector<bool>> terms_with_columns(const Problem& problem) {
  const std::span<const design::Term> terms = problem.design.terms();
  std::vector<bool> has_columns;
  std::vector<size_t> categories;
  for (const design::Term& term : terms) {
    if (term.kind == design::TermKind::category && !term.is_absorbed)
      categories.push_back(has_columns.size());
    has_columns.push_back(!term.is_absorbed);
  }
  std::ranges::stable_sort(categories, {}, [&](size_t t) { return terms[t].size; });
  int64_t count = problem.design.reported_features + 1;
  const auto is_too_large = [&] {
    return count > max_inferred_coefficients || count * problem.size() > max_bread_values;
  };
  for (; is_too_large() && !categories.empty(); categories.pop_back()) {
    has_columns[categories.back()] = false;
    count -= terms[categories.back()].size;
  }
  // Beside absorbed levels, the fit itself has needed as much.
  if (is_too_large() && !problem.design.absorbs()) return std::nullopt;
  return has_columns;
}

Bread bread_by_level(const Problem& problem, const Solution& solution, size_t k,
                     const Curvature& curvature, const SolverStatus& status, Passes& passes) {
  Bread bread;
  for (int64_t a = problem.spec.intercept ? 0 : 1; a < problem.size(); ++a) {
    if (curvature.diagonal[a] == 0 || std::ranges::binary_search(curvature.skipped, a)) continue;
    ++bread.free_coefficients;
    if (a > problem.design.reported_features) ++bread.free_effects;
  }
  if (problem.spec.intercept && !problem.design.absorbs()) bread.positions.push_back(0);
  std::vector<const design::Term*> others;
  const std::vector<bool> has_columns = terms_with_columns(problem).value();
  for (size_t t = 0; const design::Term& term : problem.design.terms()) {
    if (!has_columns[t++]) others.push_back(&term);
    for (int64_t a = term.first + 1; has_columns[t - 1] && a <= term.first + term.size; ++a) {
      if (!std::ranges::binary_search(curvature.skipped, a)) bread.positions.push_back(a);
    }
  }
  const Penalty penalty = penalty_at_optimum(problem, solution, k);
  bread.columns.resize(problem.size(), std::ssize(bread.positions));
  if (curvature.is_exact) {
    passes.run_interruptibly([&] {
      passes.solver_threads(passes.threads()).for_each(bread.positions.size(), [&](size_t i) {
        std::ranges::copy(curvature.solve(combination_at(bread.positions[i], problem)),
                          bread.columns.col(static_cast<int64_t>(i)).begin());
      });
    });
  } else {
    Query base = problem.query(Rows::all);
    add_optimum_columns(problem, solution, k, SumsWanted::gradient, Measure::expected, base);
    solve_by_products(bread, penalty, std::move(base), curvature, status, passes);
  }
  bread.columns /= passes.weight();
  bread.covariance = reported_rows(bread, problem);
  bread.lacks_priors = problem.spec.has_ridge();
  if (bread.lacks_priors) {  // The information is the Hessian less the penalty's.
    bread.covariance -= passes.weight() * penalty_form(bread, penalty);
  } else if (others.size() == 1 && !problem.design.absorbs()) {
    add_level_variances(bread, *others[0], curvature, penalty, passes.weight());
  }
  return bread;
}

}  // namespace glmfeed::trainer
