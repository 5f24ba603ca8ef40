// A block's targets, weights and offsets, row by row and as float64.
#pragma once

#include <cstdint>

#include "base/bytes.hpp"
#include "design/block_view.hpp"
#include "trainer/query/problem.hpp"

namespace glmfeed::trainer {

class RowResponses {
 public:
  // The block must have dense targets.
  explicit RowResponses(const design::BlockView& block)
      : targets_(block.y->float64_values()),
        columns_(block.y->columns),
        weights_(block.row_weights()),
        offsets_(block.row_offsets()) {}

  // As it is stored, before the output's coding.
  [[nodiscard]] double target(int64_t row, const Output& output) const {
    return targets_.as<double>()[row * columns_ + output.target];
  }
  [[nodiscard]] double coded_target(int64_t row, const Output& output) const {
    return output.coding(target(row, output));
  }
  [[nodiscard]] double weight(int64_t row) const {
    return weights_.size() > 0 ? weights_.as<double>()[row] : 1;
  }
  [[nodiscard]] double offset(int64_t row) const {
    return offsets_.size() > 0 ? offsets_.as<double>()[row] : 0;
  }

 private:
  Bytes targets_;
  int64_t columns_;
  Bytes weights_;
  Bytes offsets_;
};

}  // namespace glmfeed::trainer
