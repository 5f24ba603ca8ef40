// One thread's sums for one column of a query over dense or CSR rows.
#pragma once

#include "trainer/backend/cpu/row_query.hpp"

namespace glmfeed::trainer::cpu {

// The current block's targets, weights and offsets, as float64.
struct Responses {
  Bytes targets;
  int64_t outputs = 0;
  Bytes weights;
  Bytes offsets;
  const data::Tensor* codes = nullptr;
  std::span<const int16_t> folds;  // Only where the query tells them apart.
};

struct RowSums {
  RowSums(const RowQuery& query, const RowQuery::Column& column, GramScratch& scratch);

  [[nodiscard]] bool takes(const Responses& responses, int64_t row) const {
    return asked.folds.is_all() || asked.folds.takes(responses.folds[row]);
  }
  void code_targets(const Responses& responses, int64_t first, int64_t rows);
  // For a product: a row's slope is its predictor times the curvature of `base`.
  void weigh_predictors(const RowSums& base, int64_t rows);
  void add_sparse_rows(const data::Tensor& x, int64_t first, int64_t rows);
  void add_local_rows(const LocalRows& x, const Kernels& kernels) const;
  void add_to(ColumnSums& out) const;
  void list_fields(Fields& field);

  const RowQuery::Column& asked;
  SumsWanted wanted = asked.wanted;
  int64_t features;
  int64_t side = gram_side(features);
  LinkSums scalars;
  LinkSums of_block;  // The sums over the current block so far.
  double max_predictor_change = 0;
  bool is_rounded = false;
  Aligned<double> gradient;
  Aligned<double> first_row;  // With SumsWanted::diagonal.
  Aligned<double> diagonal;
  Aligned<double> triples;  // Sparse rows add the three above here, in one cache line.
  Aligned<double> matrix;   // With a Hessian: see DenseKernels::gram.
  // For the rows of the current tile. `eta` turns into the slope.
  Aligned<double> eta{max_tile_rows};
  Aligned<double> curvature{max_tile_rows};
  Aligned<double> coded{max_tile_rows};
  std::optional<LevelSums> levels;
  std::optional<WorkingSetSums> working_set;
  // For Poisson rows with small, whole counts: each one's y log y - y, and their weighted sum.
  Aligned<double> shared_losses{max_tile_rows};
  std::optional<double> shared_loss;

 private:
  [[nodiscard]] bool find_shared_losses(std::span<const double> counts) const;
  void add_own(ColumnSums& out) const;
};

}  // namespace glmfeed::trainer::cpu
