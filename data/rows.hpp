// Gathers, cuts and joins the rows of tensors.
#pragma once

#include "data/manifest.hpp"

namespace glmfeed::data {

struct RowOf {
  const Block* block = nullptr;
  int64_t row = 0;
};

// Copies the given rows of dense and CSR blocks into one block. `rows` must not be empty.
Block gather_rows(std::span<const RowOf> rows);

// Copies any number of rows to the end of `batch`, in blocks of about `block_bytes`.
void append_rows(Batch& batch, std::span<const RowOf> rows, int64_t row_bytes);

// A range of rows. Dense and CSR values are shared. Events are copied, along with those of the
// `lags` rows before the range.
Tensor cut_rows(const Tensor& tensor, int64_t first, int64_t rows, int64_t lags = 0);

// Adds the rows of a dense or CSR block to a batch, in blocks of about `block_bytes`.
void add_in_blocks(const Block& rows, Batch& batch);

// Merges a batch's dense and CSR blocks into one. Memory that is already contiguous is not copied.
void join_blocks(Batch& batch);

// Consecutive rows of a recording's block, whose features keep the `lags` rows before them.
Block cut_rows(const Schema& schema, RowOf first, int64_t rows, int64_t lags);

}  // namespace glmfeed::data
