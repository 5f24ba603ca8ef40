// Gives the linear predictor of single rows, where a query gives only sums over rows.
#pragma once

#include "design/block_view.hpp"
#include "trainer/query/query.hpp"

namespace glmfeed::trainer {

// It serves one thread at a time.
class RowPredictor {
 public:
  RowPredictor() = default;
  RowPredictor(const RowPredictor&) = delete;
  RowPredictor& operator=(const RowPredictor&) = delete;
  virtual ~RowPredictor() = default;

  // Fills `out` with z·w, row by row from `first_row` and within a row for each of the query's
  // columns. Offsets are not included. A missing value gives NaN, and a sparse column beyond the
  // query's features counts for nothing. The view must have been made with the query's design.
  virtual void predict(const design::BlockView& block, int64_t first_row,
                       std::span<double> out) = 0;
};

// Works in float64 on the caller's thread.
std::unique_ptr<RowPredictor> make_row_predictor(const Query& query);

}  // namespace glmfeed::trainer
