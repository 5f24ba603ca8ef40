// The inverse of the objective's Hessian, in the columns of the coefficients that get errors.
// Private to this layer, since Eigen's headers are heavy.
#pragma once

#include <Eigen/Core>

#include "trainer/infer/inference.hpp"
#include "trainer/infer/optimum.hpp"

namespace glmfeed::trainer {

// All is in sums over the rows, and at a dispersion of 1.
struct Bread {
  // The coefficients that the columns are for. An intercept is the one that the model reports.
  std::vector<int64_t> positions;
  // A row's score times these is its influence on those coefficients.
  Eigen::MatrixXd columns;
  Eigen::MatrixXd covariance;
  bool lacks_priors = false;  // It leaves out the variance that smooths and random effects imply.
  // A penalty keeps a feature that no row has, such as an empty bucket, but that does not count.
  int64_t free_coefficients = 0;
  int64_t free_effects = 0;  // Those of them that are absorbed.
  Vector other_variances;    // By position, of the levels that have no column. Or empty.
};

// A reported coefficient as a combination of the solver's.
Vector combination_at(int64_t position, const Problem& problem);
// Each combination times each column.
Eigen::MatrixXd reported_rows(const Bread& bread, const Problem& problem);
// The quadratic form of a penalty's Hessian in the columns, for each unit of the rows' weight.
Eigen::MatrixXd penalty_form(const Bread& bread, const Penalty& penalty);
// The same in the columns of one term, which are at `places`, and of that term's penalty alone.
Eigen::MatrixXd own_penalty_form(const Bread& bread, const Penalty& penalty,
                                 const std::vector<int64_t>& places);

// Restates a whole Hessian with each narrow direction in the place of its feature, where rounding
// does not drown it. `products` starts with the Hessian's product with each.
void change_basis(Vector& hessian, std::span<const Direction> narrow,
                  std::span<const ColumnSums> products);

// Whole sums over rows, in the basis of the narrow directions.
struct Sandwich {
  const Vector& information;
  const Vector& scores;  // The filling. If it is empty, the information stands for it.
  double weight;
  std::span<const Direction> narrow;
  std::span<const int64_t> aliased;  // Features, as in Solution.
};

Bread whole_bread(const Sandwich& sandwich, const Penalty& penalty, const SolverThreads& threads);

// Whether the problem's errors come from its sums by level.
bool infers_by_level(const Problem& problem);
// For such a problem, the terms whose coefficients get columns. It leaves out those that are
// absorbed, and as many of the largest categories as it must. Empty if that is not enough.
std::optional<std::vector<bool>> terms_with_columns(const Problem& problem);
// Where the curvature is only approximate, conjugate gradients take further passes.
Bread bread_by_level(const Problem& problem, const Solution& solution, size_t k,
                     const Curvature& curvature, const SolverStatus& status, Passes& passes);

}  // namespace glmfeed::trainer
