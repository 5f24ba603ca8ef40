// Turns the predictors of a tile of rows into slopes and curvatures, for all columns of a query.
#pragma once

#include "trainer/backend/cpu/row_sums.hpp"
#include "trainer/query/replicate_weights.hpp"

namespace glmfeed::trainer::cpu {

class RowLinks {
 public:
  // The query and the columns must outlive it.
  RowLinks(const RowQuery& query, std::span<RowSums> columns);

  // Precedes the tiles of each block.
  void open(const data::Schema& schema, const data::Block& block);
  // The tile has `rows` of the block, from `first` on. The columns' scalars get its sums.
  void apply(const Responses& responses, int64_t first, int64_t rows);

 private:
  void prepare(RowSums& column, const Responses& responses, int64_t first, int64_t rows) const;
  LinkSums link_taken_rows(const RowSums& column, const LinkRows& all, const Responses& responses,
                           int64_t first);
  const double* weights_for(const RowQuery::Column& asked, bool is_weighted, int64_t first,
                            int64_t rows);
  [[nodiscard]] std::optional<double> shared_loss_for(const RowQuery::Column& asked,
                                                      const RowSums& coder, int64_t rows) const;

  const RowQuery& query_;
  std::span<RowSums> columns_;
  std::vector<double*> etas_;
  std::vector<const double*> coded_;
  Aligned<double> row_weights_{max_tile_rows};
  std::optional<ReplicateWeights> replicate_weights_;  // Of the current block.
  Aligned<double> column_weights_{max_tile_rows};
  Aligned<double> taken_{4 * max_tile_rows};
};

}  // namespace glmfeed::trainer::cpu
