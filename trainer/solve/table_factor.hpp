// The factorization of a table's Hessian for its dense columns and none, one or all of its
// categories. Private to the solvers, since Eigen's headers are heavy.
//
//     [ A   B ]   A is the levels' block, which a LevelSolver solves with.
//     [ Bᵀ  H ]   What the levels leave of the dense columns, H - Bᵀ A⁻¹ B, is factored whole.
#pragma once

#include "trainer/solve/level_solver.hpp"
#include "trainer/solve/penalty.hpp"
#include "trainer/solve/scaled_cholesky.hpp"

namespace glmfeed::trainer {

// Positions and vectors are those of an output's coefficients.
class TableFactor {
 public:
  TableFactor() = default;
  TableFactor(const LevelSumsView& sums, const Penalty& penalty, const std::vector<bool>& is_free,
              const SolverThreads& threads);

  // Adds `factor` times the inverse times `gradient`, where both have only this part's features.
  void add_solution(const Vector& gradient, double factor, Vector& solution,
                    const SolverThreads& threads) const;
  // Subtracts from the levels' gradient what a step of the dense columns takes off it.
  void subtract_dense_step(const Vector& step, Vector& gradient) const;
  // A feature less its projection on the features that are solved for.
  [[nodiscard]] Vector residual_of(int64_t position, const LevelSumsView& sums,
                                   const SolverThreads& threads) const;
  [[nodiscard]] bool is_exact() const { return levels_.is_exact(); }

  void list_fields(Fields& field);

  // The free features that are left out: for certain, and by the size of a pivot.
  std::vector<int64_t> redundant;
  std::vector<int64_t> doubtful;

 private:
  [[nodiscard]] Eigen::Map<const Eigen::MatrixXd> by_level(const Vector& values) const {
    return {values.data(), std::ssize(level_positions_), std::ssize(dense_positions_)};
  }
  std::vector<bool> free_levels(const LevelSumsView& sums, const Penalty& penalty,
                                const Vector& ridges, const std::vector<bool>& is_free);
  void factor_dense(const LevelSumsView& sums, const Penalty& penalty,
                    const std::vector<bool>& is_free, const SolverThreads& threads);

  std::vector<int64_t> level_positions_;  // 0 for a baseline.
  std::vector<int64_t> dense_positions_;
  LevelSolver levels_;
  Vector products_;     // B, column by column.
  Vector projections_;  // A⁻¹ B
  ScaledCholesky dense_;
};

}  // namespace glmfeed::trainer
