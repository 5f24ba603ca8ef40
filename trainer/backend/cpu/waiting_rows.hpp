// Rows whose products with many factors are put off, so that each sum is updated once for all of
// them.
#pragma once

#include "trainer/backend/cpu/accumulator.hpp"

namespace glmfeed::trainer::cpu {

class WaitingRows {
 public:
  // Each of `factors` holds a value for every row of the current tile, and adds to one of `sums`.
  WaitingRows(std::vector<const double*> factors, std::vector<double*> sums)
      : factors_(std::move(factors)),
        sums_(std::move(sums)),
        kept_(std::ssize(sums_) * max_tile_rows) {
    for (int64_t c = 0; c < std::ssize(sums_); ++c)
      kept_factors_.push_back(&kept_[c * max_tile_rows]);
  }

  // The tile's values must stay in place until `flush`, and have the type of `kernels`.
  void add(const Tile& tile, int64_t row_bytes, const DenseKernels& kernels) {
    if (std::ssize(rows_) + tile.rows > max_tile_rows) flush();
    for (size_t c = 0; c < factors_.size(); ++c)
      std::copy_n(factors_[c], tile.rows, kept_factors_[c] + rows_.size());
    for (int64_t i = 0; i < tile.rows; ++i)
      rows_.push_back(static_cast<const std::byte*>(tile.values) + i * row_bytes);
    list_ = {rows_, tile.columns, tile.centre};
    kernels_ = &kernels;
  }

  void flush() {
    if (rows_.empty()) return;
    kernels_->accumulate_many(list_, scratch_.data(), std::ssize(sums_), kept_factors_.data(),
                              sums_.data());
    rows_.clear();
  }

 private:
  std::vector<const double*> factors_;
  std::vector<double*> sums_;
  Aligned<double> kept_;
  std::vector<double*> kept_factors_;
  Aligned<double> scratch_{max_tile_rows * gram_side(0)};
  std::vector<const void*> rows_;
  RowList list_;
  const DenseKernels* kernels_ = nullptr;
};

}  // namespace glmfeed::trainer::cpu
