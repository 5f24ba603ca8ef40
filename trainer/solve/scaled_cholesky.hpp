// The Cholesky factor of a dense matrix that may be singular. Private to the solvers, since Eigen's
// headers are heavy.
#pragma once

#include <Eigen/Core>
#include <cmath>
#include <limits>

#include "trainer/solve/solver_threads.hpp"

namespace glmfeed {
class Fields;
}  // namespace glmfeed

namespace glmfeed::trainer {

// A feature that the earlier ones explain to within this share of its sum of squares has a pivot
// that is mostly the rounding of the sums.
constexpr double rounding_pivot = 1e-12;

inline double inverse_root(double value) {
  return value > std::numeric_limits<double>::min() ? 1 / std::sqrt(value) : 0;
}

// Rows and columns are scaled, so that units do not matter. There is no pivoting, so of two
// features that repeat each other the first one stays.
class ScaledCholesky {
 public:
  ScaledCholesky() = default;
  // Only the upper triangle counts. `scale` is the inverse root of each feature's curvature before
  // anything was taken out of it, or 0 for a feature that is left out. A feature whose scaled pivot
  // is not above `min_pivot` is skipped.
  ScaledCholesky(Eigen::MatrixXd upper, Eigen::VectorXd scale, double min_pivot = rounding_pivot,
                 const SolverThreads& threads = {});

  [[nodiscard]] bool skips(int64_t j) const { return scale_[j] == 0; }
  [[nodiscard]] int64_t size() const { return scale_.size(); }
  // Whether errors of float32 products would stay well below the smallest eigenvalue.
  [[nodiscard]] bool allows_rough_sums() const;

  // Both multiply by the inverse. Skipped features get 0.
  void solve_in_place(double* values) const;
  void solve_columns(Eigen::MatrixXd& columns, const SolverThreads& threads) const;

  // These two are of the matrix without the skipped features.
  [[nodiscard]] double log_determinant() const;
  // The inverse's rows and columns from `first` on.
  [[nodiscard]] Eigen::MatrixXd inverse_from(int64_t first, const SolverThreads& threads) const;

  void list_fields(Fields& field);

 private:
  void factor_diagonal_block(int64_t first, int64_t width, double min_pivot);
  void update_rest(int64_t first, int64_t width, const SolverThreads& threads);

  Eigen::VectorXd scale_;
  Eigen::MatrixXd factor_;  // Upper triangular.
  double least_pivot_ = 1;
};

}  // namespace glmfeed::trainer
