// Makes tensors of some of the rows of others.
#pragma once

#include "data/manifest.hpp"

namespace glmfeed::data {

struct RowOf {
  const Block* block = nullptr;
  int64_t row = 0;
};

// Copies rows of dense and CSR blocks, of which there is at least one, in this order.
Block gather_rows(std::span<const RowOf> rows);

// Likewise, but any number of rows, as blocks of the usual size at the end of `batch`.
void append_rows(Batch& batch, std::span<const RowOf> rows, int64_t row_bytes);

// Consecutive rows, whose values are not copied unless they are events. Those keep the `lags` rows
// before them.
Tensor cut_rows(const Tensor& tensor, int64_t first, int64_t rows, int64_t lags = 0);

// Adds the rows of a dense or CSR block to a batch, in blocks of the usual size.
void add_in_blocks(const Block& rows, Batch& batch);

// Makes one block of a batch's dense and CSR blocks. What already lies in a row is not copied.
void join_blocks(Batch& batch);

// Consecutive rows of a recording's block, whose features keep the `lags` rows before them.
Block cut_rows(const Schema& schema, RowOf first, int64_t rows, int64_t lags);

}  // namespace glmfeed::data
