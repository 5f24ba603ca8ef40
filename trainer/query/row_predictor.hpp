// Gives the linear predictor of single rows, where a query gives only sums over rows.
#pragma once

#include "design/block_view.hpp"
#include "trainer/query/query.hpp"

namespace glmfeed::trainer {

// It works in float64 on one thread at a time, whatever the back end, so that predictions have the
// same bits on all.
class RowPredictor {
 public:
  explicit RowPredictor(const Query& query);

  // Fills `out` with z·w, row by row from `first_row` and within a row for each of the query's
  // columns. Offsets are not included. A missing value gives NaN, and a sparse column beyond the
  // query's features counts for nothing. The view must have been made with the query's design.
  void predict(const design::BlockView& block, int64_t first_row, std::span<double> out);

 private:
  void predict_dense(const design::BlockView& block, int64_t row, double* out);
  void predict_sparse(const design::BlockView& block, int64_t row, double* out);

  int64_t features_;
  int64_t columns_;
  std::vector<double> centre_;  // Empty if it is all 0.
  std::vector<double> intercepts_;
  std::vector<double> at_zero_;     // The predictors of a row whose features are all 0.
  std::vector<double> by_column_;   // The coefficients, features by columns.
  std::vector<double> by_feature_;  // Their transpose, once a sparse row has needed it.
  std::vector<double> values_;
};

}  // namespace glmfeed::trainer
