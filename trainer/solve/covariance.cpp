#include "trainer/solve/covariance.hpp"

#include <algorithm>
#include <cmath>

#include "trainer/solve/scaled_cholesky.hpp"

namespace glmfeed::trainer {
namespace {

using Eigen::MatrixXd;
using Eigen::VectorXd;

// The intercept of one run that the model reports, as a combination of the centred coefficients.
VectorXd intercept_of(int64_t run, const Problem& problem) {
  const int64_t size = problem.run_size();
  VectorXd own(size);
  own << 1, -Eigen::Map<const VectorXd>(problem.centre.data(), size - 1);
  VectorXd combination = VectorXd::Zero(problem.size());
  if (!problem.classes.empty() && problem.spec.is_penalized()) {  // They are made to sum to 0.
    combination -= own.replicate(problem.runs(), 1) / problem.runs();
  }
  combination.segment(run * size, size) += own;
  return combination;
}

// A linear function of the coefficients, as one of those in the basis of the narrow directions.
void restate(Eigen::Ref<VectorXd> function, std::span<const Direction> narrow) {
  Vector values;
  for (const Direction& direction : narrow)
    values.push_back(
        function.dot(Eigen::Map<const VectorXd>(direction.vector.data(), function.size())));
  for (size_t i = 0; i < narrow.size(); ++i) function[narrow[i].position] = values[i];
}

void set_row_and_column(Eigen::Ref<MatrixXd> matrix, int64_t position, const VectorXd& values) {
  matrix.col(position) = values;
  matrix.row(position) = values;
}

// The information with the penalty's Hessian, of which only the upper triangle counts.
MatrixXd bread_of(const Sandwich& sandwich, const Penalty& penalty) {
  const int64_t size = penalty.problem().size();
  const Eigen::Map<const MatrixXd> information(sandwich.information.data(), size, size);
  MatrixXd bread = information;
  for (int64_t a = 0; a < size; ++a) bread(a, a) += sandwich.weight * penalty.ridge_on(a);
  penalty.for_each_square_entry(
      [&](int64_t a, int64_t b, double value) { bread(a, b) += sandwich.weight * value; });
  for (const auto& [position, vector] : sandwich.narrow) {
    Vector product(size);
    penalty.add_product(scaled(sandwich.weight, vector), product);
    Eigen::Map<VectorXd> own(product.data(), size);
    restate(own, sandwich.narrow);
    set_row_and_column(bread, position, information.col(position) + own);
  }
  return bread;
}

// The quadratic form of a penalty's Hessian, for a vector in the basis of the narrow directions.
double roughness_along(const VectorXd& restated, std::span<const Direction> narrow,
                       const Penalty& penalty) {
  Vector vector(restated.begin(), restated.end());
  for (const Direction& direction : narrow) vector[direction.position] = 0;
  for (const Direction& direction : narrow)
    add_scaled(vector, restated[direction.position], direction.vector);
  Vector product(vector.size());
  penalty.add_product(vector, product);
  return dot(vector, product);
}

}  // namespace

void change_basis(Vector& hessian, std::span<const Direction> narrow,
                  std::span<const ColumnSums> products) {
  for (size_t i = 0; i < narrow.size(); ++i) {
    const int64_t size = std::ssize(products[i].gradient);
    VectorXd column = Eigen::Map<const VectorXd>(products[i].gradient.data(), size);
    restate(column, narrow);
    Eigen::Map<MatrixXd> matrix(hessian.data(), size, size);
    set_row_and_column(matrix, narrow[i].position, column);
  }
}

Spread find_spread(const Sandwich& sandwich, const Penalty& penalty, const SolverThreads& threads) {
  const Problem& problem = penalty.problem();
  const int64_t size = problem.size();
  MatrixXd bread = bread_of(sandwich, penalty);
  VectorXd scale(size);
  for (int64_t a = 0; a < size; ++a) {
    const bool is_aliased =
        std::ranges::binary_search(sandwich.aliased, a % problem.run_size() - 1);
    scale[a] = penalty.is_free(a) && !is_aliased ? inverse_root(bread(a, a)) : 0;
  }
  const ScaledCholesky factor(std::move(bread), std::move(scale), rounding_pivot, threads);
  std::vector<int64_t> free;
  for (int64_t a = 0; a < size; ++a) {
    if (!factor.skips(a)) free.push_back(a);
  }
  Spread spread{Vector(size, NAN), std::ssize(free)};
  // Under a penalty, the first class's intercept is held but reported, since all are made to sum to
  // 0.
  if (!problem.classes.empty() && problem.spec.intercept && problem.spec.is_penalized())
    free.push_back(0);
  // Read in Eigen's order, the sums are the upper triangle.
  const Eigen::Map<const MatrixXd> filling(
      (sandwich.scores.empty() ? sandwich.information : sandwich.scores).data(), size, size);
  Penalty priors(problem, {}, 0.0);
  priors.set_smoothness(penalty.smoothness());
  constexpr size_t at_once = 32;
  threads.for_each((free.size() + at_once - 1) / at_once, [&](size_t part) {
    const auto own =
        std::span(free).subspan(part * at_once, std::min(at_once, free.size() - part * at_once));
    MatrixXd wanted = MatrixXd::Zero(size, std::ssize(own));
    for (int64_t i = 0; i < wanted.cols(); ++i) {
      wanted(own[i], i) = 1;
      if (own[i] % problem.run_size() == 0)
        wanted.col(i) = intercept_of(own[i] / problem.run_size(), problem);
      restate(wanted.col(i), sandwich.narrow);
    }
    MatrixXd solved = wanted;
    factor.solve_columns(solved, {1, threads.stop});
    const bool has_filling = !sandwich.scores.empty() || problem.spec.has_ridge();
    if (has_filling) wanted.noalias() = filling.selfadjointView<Eigen::Upper>() * solved;
    for (int64_t i = 0; i < wanted.cols(); ++i) {
      double variance = solved.col(i).dot(wanted.col(i));
      if (has_filling && problem.has_smooths()) {
        variance += sandwich.dispersion * sandwich.weight *
                    roughness_along(solved.col(i), sandwich.narrow, priors);
      }
      spread.std_errors[own[i]] = std::sqrt(std::max(0.0, variance));
    }
  });
  return spread;
}

}  // namespace glmfeed::trainer
