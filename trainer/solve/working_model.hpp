// The mean loss's Hessian at one point, ready to be factored with one penalty after another.
// Private to the choice of smoothness, since Eigen's headers are heavy.
//
//     [ D   B ]   D is diagonal: it is the largest category's, if the sums are by level.
//     [ Bᵀ  R ]   What it leaves of the rest, R - Bᵀ D⁻¹ B, is factored whole.
#pragma once

#include "trainer/solve/curvature.hpp"
#include "trainer/solve/scaled_cholesky.hpp"
#include "trainer/solve/sparse_cholesky.hpp"

namespace glmfeed::trainer {

// Positions and vectors are those of an output's coefficients.
class WorkingModel {
 public:
  // The sums must have all entries, and the threads must outlive it.
  WorkingModel(const CurvatureSums& sums, const Problem& problem, const SolverThreads& threads);

  [[nodiscard]] const Vector& diagonal() const { return diagonal_; }

  // Factors the Hessian plus the penalty's, for the free coefficients. Returns those that it has
  // solved for, which leaves out any that add nothing.
  std::vector<bool> factor(const Penalty& penalty, std::vector<bool> is_free);
  [[nodiscard]] double log_determinant() const;
  [[nodiscard]] Vector solve(const Vector& right) const;

  // After this, `inverse` has the entries from position `first` on. Those of the largest category
  // are only its diagonal.
  void invert(int64_t first);
  [[nodiscard]] double inverse(int64_t a, int64_t b) const;

 private:
  void read_by_level(const CurvatureSums& sums, const TableLayout& layout);
  void read_pairs(const CurvatureSums& sums, const TableLayout& layout, int64_t largest);
  void subtract_levels(Eigen::MatrixXd& upper) const;
  [[nodiscard]] int64_t levels() const { return std::ssize(level_inverses_); }

  const SolverThreads& threads_;
  Vector diagonal_;
  int64_t first_level_ = 0;         // The position of the largest category's first feature.
  std::vector<int64_t> positions_;  // Of the rest, which starts with the dense columns.
  std::vector<int64_t> places_;     // For each position, its place in the rest, or -1.
  Eigen::MatrixXd rest_;            // Only the upper triangle counts.
  Eigen::MatrixXd with_dense_;      // Bᵀ for the dense columns.
  SparseRows with_levels_;          // B for the levels of other categories.

  Eigen::VectorXd level_inverses_;  // D⁻¹, with the penalty. It is 0 for a level that is left out.
  ScaledCholesky factor_;
  int64_t first_inverted_ = 0;  // A place in the rest.
  Eigen::MatrixXd inverse_;
  Eigen::VectorXd level_variances_;
};

}  // namespace glmfeed::trainer
