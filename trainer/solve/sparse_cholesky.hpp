// The L D Lᵀ factor of a sparse symmetric matrix that may be indefinite, within a budget of work.
#pragma once

#include <cstdint>
#include <optional>
#include <span>

#include "trainer/solve/solver_threads.hpp"
#include "trainer/solve/vectors.hpp"

namespace glmfeed {
class Fields;
}  // namespace glmfeed

namespace glmfeed::trainer {

// A sparse matrix in CSR form, or its transpose in CSC form.
struct SparseRows {
  void add(int32_t column, double value) {
    columns.push_back(column);
    values.push_back(value);
  }
  void end_row() { starts.push_back(entries()); }
  [[nodiscard]] int64_t rows() const { return std::ssize(starts) - 1; }
  [[nodiscard]] int64_t entries() const { return std::ssize(columns); }

  [[nodiscard]] double dot_row(int64_t row, const double* vector) const {
    double sum = 0;
    for (int64_t k = starts[row]; k < starts[row + 1]; ++k) sum += values[k] * vector[columns[k]];
    return sum;
  }
  void add_row_to(int64_t row, double factor, double* vector) const {
    for (int64_t k = starts[row]; k < starts[row + 1]; ++k)
      vector[columns[k]] += factor * values[k];
  }

  void list_fields(Fields& field);

  std::vector<int64_t> starts{0};
  std::vector<int32_t> columns;
  Vector values;
};

struct FactorBudget {
  int64_t entries = 0;  // Of the matrix, and of its factor.
  double multiplications = 0;
};

// Eigen orders the rows. Its own factorization cannot skip a pivot, be budgeted or be stopped.
class SparseCholesky {
 public:
  // `lower` has the diagonal and what lies left of it, in any order within a row. A row whose pivot
  // is not positive is skipped, so the others make a positive definite matrix. Returns nothing if
  // the factor is over the budget.
  static std::optional<SparseCholesky> of(const SparseRows& lower, const FactorBudget& budget,
                                          const SolverThreads& threads);

  [[nodiscard]] bool skips(int64_t row) const { return inverse_pivots_[places_[row]] == 0; }
  // Skipped rows get 0.
  [[nodiscard]] Vector solve(const Vector& right) const;

  void list_fields(Fields& field);

 private:
  bool count_entries(const SparseRows& lower, const FactorBudget& budget,
                     std::vector<int32_t>& parents);
  void fill(const SparseRows& lower, const std::vector<int32_t>& parents,
            const SolverThreads& threads);

  std::vector<int32_t> places_;  // Each row's place in the order of elimination.
  SparseRows columns_;           // Of L, without its unit diagonal.
  Vector inverse_pivots_;
};

}  // namespace glmfeed::trainer
