#include "trainer/infer/bread.hpp"

#include <algorithm>
#include <numeric>

#include "trainer/solve/scaled_cholesky.hpp"

namespace glmfeed::trainer {
namespace {

using Eigen::MatrixXd;
using Eigen::VectorXd;

Eigen::Map<const VectorXd> as_eigen(const Vector& vector) {
  return {vector.data(), std::ssize(vector)};
}

// A linear function of the coefficients, as one of those in the basis of the narrow directions.
void restate(Eigen::Ref<VectorXd> function, std::span<const Direction> narrow) {
  Vector values;
  for (const Direction& direction : narrow)
    values.push_back(function.dot(as_eigen(direction.vector)));
  for (size_t i = 0; i < narrow.size(); ++i) function[narrow[i].position] = values[i];
}

// Coefficients in that basis, as those of the features.
void leave_basis(Eigen::Ref<VectorXd> coefficients, std::span<const Direction> narrow) {
  Vector along;
  for (const Direction& direction : narrow)
    along.push_back(std::exchange(coefficients[direction.position], 0));
  for (size_t i = 0; i < narrow.size(); ++i) coefficients += along[i] * as_eigen(narrow[i].vector);
}

void set_row_and_column(Eigen::Ref<MatrixXd> matrix, int64_t position, const VectorXd& values) {
  matrix.col(position) = values;
  matrix.row(position) = values;
}

// Factors the information plus the penalty's Hessian. Read in Eigen's order, sums are the upper
// triangle.
ScaledCholesky factor_of(const Sandwich& sandwich, const Penalty& penalty,
                         const SolverThreads& threads) {
  const Problem& problem = penalty.problem();
  const int64_t size = problem.size();
  const Eigen::Map<const MatrixXd> information(sandwich.information.data(), size, size);
  MatrixXd upper = information;
  for (int64_t a = 0; a < size; ++a) upper(a, a) += sandwich.weight * penalty.ridge_on(a);
  penalty.for_each_square_entry(
      [&](int64_t a, int64_t b, double value) { upper(a, b) += sandwich.weight * value; });
  for (const auto& [position, vector] : sandwich.narrow) {
    Vector product(size);
    penalty.add_product(scaled(sandwich.weight, vector), product);
    Eigen::Map<VectorXd> own(product.data(), size);
    restate(own, sandwich.narrow);
    set_row_and_column(upper, position, information.col(position) + own);
  }
  VectorXd scale(size);
  for (int64_t a = 0; a < size; ++a) {
    const bool is_aliased =
        std::ranges::binary_search(sandwich.aliased, a % problem.run_size() - 1);
    scale[a] = penalty.is_free(a) && !is_aliased ? inverse_root(upper(a, a)) : 0;
  }
  return {std::move(upper), std::move(scale), rounding_pivot, threads};
}

void for_each_panel(int64_t columns, const SolverThreads& threads, const auto& work) {
  constexpr int64_t width = 64;
  threads.for_each((columns + width - 1) / width, [&](size_t panel) {
    const int64_t first = static_cast<int64_t>(panel) * width;
    work(first, std::min(width, columns - first));
  });
}

// The quadratic form of some rows of a penalty's Hessian, in some of the bread's columns.
MatrixXd form_of_rows(const Bread& bread, const Penalty& penalty, const std::vector<int64_t>& rows,
                      const std::vector<int64_t>& places) {
  MatrixXd products(rows.size(), places.size());
  for (int64_t i = 0; const int64_t place : places) {
    Vector product(bread.columns.rows());
    penalty.add_product({bread.columns.col(place).begin(), bread.columns.col(place).end()},
                        product);
    products.col(i++) = as_eigen(product)(rows);
  }
  return MatrixXd(bread.columns(rows, places)).transpose() * products;
}

}  // namespace

Vector combination_at(int64_t position, const Problem& problem) {
  const int64_t size = problem.run_size();
  Vector combination(problem.size());
  const auto add_intercept = [&](int64_t first, double factor) {
    combination[first] += factor;
    for (int64_t j = 0; j + 1 < size; ++j) combination[first + 1 + j] -= factor * problem.centre[j];
  };
  if (position % size > 0) {
    combination[position] = 1;
    return combination;
  }
  add_intercept(position, 1);
  // Under a penalty, the intercepts of the classes are made to sum to 0.
  for (int64_t run = 0; run < std::ssize(problem.classes) && problem.spec.is_penalized(); ++run)
    add_intercept(run * size, -1 / static_cast<double>(problem.runs()));
  return combination;
}

MatrixXd reported_rows(const Bread& bread, const Problem& problem) {
  MatrixXd rows = bread.columns(bread.positions, Eigen::all);
  for (int64_t i = 0; i < rows.rows(); ++i) {
    if (bread.positions[i] % problem.run_size() > 0) continue;
    rows.row(i) = as_eigen(combination_at(bread.positions[i], problem)).transpose() * bread.columns;
    rows.col(i) = rows.row(i).transpose().eval();
  }
  return rows;
}

MatrixXd penalty_form(const Bread& bread, const Penalty& penalty) {
  std::vector<int64_t> penalized;
  Vector probe(bread.columns.rows());
  penalty.for_each_square_entry([&](int64_t a, int64_t /*b*/, double /*value*/) { probe[a] = 1; });
  for (int64_t a = 0; a < std::ssize(probe); ++a) {
    if (probe[a] > 0 || penalty.ridge_on(a) > 0) penalized.push_back(a);
  }
  std::vector<int64_t> all(bread.positions.size());
  std::iota(all.begin(), all.end(), 0);
  return form_of_rows(bread, penalty, penalized, all);
}

MatrixXd own_penalty_form(const Bread& bread, const Penalty& penalty,
                          const std::vector<int64_t>& places) {
  std::vector<int64_t> rows(places.size());
  std::ranges::transform(places, rows.begin(), [&](int64_t i) { return bread.positions[i]; });
  return form_of_rows(bread, penalty, rows, places);
}

void change_basis(Vector& hessian, std::span<const Direction> narrow,
                  std::span<const ColumnSums> products) {
  for (size_t i = 0; i < narrow.size(); ++i) {
    VectorXd column = as_eigen(products[i].gradient);
    restate(column, narrow);
    Eigen::Map<MatrixXd> matrix(hessian.data(), column.size(), column.size());
    set_row_and_column(matrix, narrow[i].position, column);
  }
}

Bread whole_bread(const Sandwich& sandwich, const Penalty& penalty, const SolverThreads& threads) {
  const Problem& problem = penalty.problem();
  const int64_t size = problem.size();
  const ScaledCholesky factor = factor_of(sandwich, penalty, threads);
  Bread bread{.lacks_priors = !sandwich.scores.empty() || problem.spec.has_ridge()};
  // Under a penalty, the first class's intercept is held but reported.
  const bool reports_first =
      !problem.classes.empty() && problem.spec.intercept && problem.spec.is_penalized();
  for (int64_t a = 0; a < size; ++a) {
    if (!factor.skips(a) || (a == 0 && reports_first)) bread.positions.push_back(a);
    if (!factor.skips(a) && sandwich.information[a * size + a] != 0) ++bread.free_coefficients;
  }
  const int64_t count = std::ssize(bread.positions);
  MatrixXd& columns = bread.columns = MatrixXd(size, count);
  for_each_panel(count, threads, [&](int64_t first, int64_t width) {
    MatrixXd solved(size, width);
    for (int64_t i = 0; i < width; ++i) {
      solved.col(i) = as_eigen(combination_at(bread.positions[first + i], problem));
      restate(solved.col(i), sandwich.narrow);
    }
    factor.solve_columns(solved, {1, threads.stop});
    columns.middleCols(first, width) = solved;
  });
  if (bread.lacks_priors) {
    const Eigen::Map<const MatrixXd> filling(
        (sandwich.scores.empty() ? sandwich.information : sandwich.scores).data(), size, size);
    bread.covariance.resize(count, count);
    for_each_panel(count, threads, [&](int64_t first, int64_t width) {
      const MatrixXd filled =
          filling.selfadjointView<Eigen::Upper>() * columns.middleCols(first, width);
      bread.covariance.block(0, first, first + width, width).noalias() =
          columns.leftCols(first + width).transpose() * filled;
    });
    bread.covariance.triangularView<Eigen::StrictlyLower>() = bread.covariance.transpose();
  }
  for (int64_t i = 0; i < count; ++i) leave_basis(columns.col(i), sandwich.narrow);
  if (!bread.lacks_priors) bread.covariance = reported_rows(bread, problem);
  return bread;
}

}  // namespace glmfeed::trainer
