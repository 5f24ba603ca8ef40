// The rows of a block, as a design expands them.
//
// Codes and events are what travels and is cached. They become features a block at a time.
#pragma once

#include "design/design.hpp"

namespace glmfeed::design {

// The tensors of a block by their roles. Those that it lacks are null.
class BlockView {
 public:
  // If the design rewrites rows, `x` or a recording's `covariates` holds the expanded features.
  // Throws at a code that is no level. The block and the design's terms must outlive the view.
  BlockView(const data::Schema& schema, const data::Block& block, const Design& design = {});

  // Writes one row of the design matrix.
  void read_features(int64_t row, std::span<double> out) const;
  // Float64 for each row, or empty where there are none. The offsets include the log-exposures.
  [[nodiscard]] Bytes row_weights() const;
  [[nodiscard]] Bytes row_offsets() const;
  [[nodiscard]] double total_weight() const;

  int64_t rows;
  const data::Tensor* x;
  const data::Tensor* y;
  const data::Tensor* covariates;
  const data::Tensor* codes;
  const data::Tensor* weights;
  const data::Tensor* offsets;
  const data::Tensor* exposures;

 private:
  const Term* history_;
  std::shared_ptr<const data::Tensor> expanded_;
};

// Calls `visit(column, value, weight)` for each target that the block stores.
template <class Visit>
void for_each_target(const BlockView& block, const Visit& visit) {
  const Bytes weights = block.row_weights();
  int64_t count = 0;
  data::for_each_stored(*block.y, [&](int64_t column, double value) {
    visit(column, value, weights.size() > 0 ? weights.as<double>()[count++ / block.y->columns] : 1);
  });
}

// The batch with its rows rewritten: its "x" or "c" holds the features, and it has no codes.
data::Batch expanded(data::Batch batch, const Design& design);

}  // namespace glmfeed::design
