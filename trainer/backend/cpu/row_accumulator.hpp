// One thread's sums for a query over dense or CSR rows, and the steps that add a block of rows to
// them.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "data/batch.hpp"
#include "trainer/backend/cpu/row_query.hpp"

namespace glmfeed::trainer::cpu {

class RowAccumulator final : public Accumulator {
 public:
  explicit RowAccumulator(const RowQuery& query);

  void add(const data::Schema& schema, const data::Block& block) override;
  void add_to(Sums& sums) const override;
  void list_fields(Fields& field) override;

 private:
  struct Column {
    LinkSums scalars;
    LinkSums of_block;  // The sums over the current block so far.
    double max_predictor_change = 0;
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
    bool has_few_counts = false;
    double shared_loss = 0;  // What FewCounts then leaves out.
  };

  // The current block's targets, weights and offsets, as float64.
  struct Responses {
    Bytes targets;
    int64_t outputs = 0;
    Bytes weights;
    Bytes offsets;
    const data::Tensor* codes = nullptr;
  };

  void add_dense(const data::Tensor& x, const Responses& responses);
  void add_tile(const Tile& tile, const DenseKernels& kernels, const Responses& responses,
                int64_t first);
  void centre_block_sums();
  void predict_levels(const data::Tensor& codes, int64_t first, int64_t rows);
  void add_own(size_t c, ColumnSums& out) const;
  void add_products(const Tile& tile, const DenseKernels& kernels);
  void add_sparse(const data::Tensor& x, const Responses& responses);
  void add_sparse_rows(const data::Tensor& x, int64_t first, int64_t rows, size_t c);
  void apply_links(const Responses& responses, int64_t first, int64_t rows);
  void code_targets(size_t c, const Responses& responses, int64_t first, int64_t rows);
  void prepare_link(size_t c, const Responses& responses, int64_t first, int64_t rows);

  const RowQuery& query_;
  const Kernels& kernels_;
  int64_t rows_ = 0;
  double weight_ = 0;
  std::vector<Column> columns_;
  std::vector<double*> etas_;
  std::vector<const double*> coded_;
  // The pairs that `accumulate` takes: slopes and gradients, curvatures and first rows.
  std::vector<const double*> factors_;
  std::vector<double*> sums_;
  Aligned<double> row_weights_{max_tile_rows};
  std::vector<double> converted_;
  std::vector<int32_t> slots_;  // The level slots of the current tile's rows.
  Aligned<double> panels_;
  Aligned<float> rough_panels_;
};

}  // namespace glmfeed::trainer::cpu
