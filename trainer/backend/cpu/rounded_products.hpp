// The products of float32 rows in an early pass. They are summed in float32 within a block.
#pragma once

#include <utility>

#include "trainer/backend/cpu/accumulator.hpp"

namespace glmfeed::trainer::cpu {

class RoundedProducts {
 public:
  // Each of `sums` has room for the padded features.
  RoundedProducts(std::vector<const float*> coefficients, std::vector<double*> sums,
                  int64_t features)
      : coefficients_(std::move(coefficients)),
        sums_(std::move(sums)),
        size_(padded(features)),
        values_(std::ssize(sums_) * size_) {
    for (int64_t c = 0; c < std::ssize(sums_); ++c) block_sums_.push_back(&values_[c * size_]);
  }

  void predict(const Kernels& kernels, const Tile& tile, double* const* out) const {
    kernels.rounded.predict(tile, std::ssize(coefficients_), coefficients_.data(), out);
  }
  void accumulate(const Kernels& kernels, const Tile& tile, const double* const* factors) const {
    kernels.rounded.accumulate(tile, std::ssize(sums_), factors, block_sums_.data());
  }
  // Moves the block's sums into the float64 ones.
  void end_block() const {
    for (size_t c = 0; c < sums_.size(); ++c) {
      for (int64_t j = 0; j < size_; ++j) sums_[c][j] += std::exchange(block_sums_[c][j], 0);
    }
  }

 private:
  std::vector<const float*> coefficients_;
  std::vector<double*> sums_;
  int64_t size_;
  Aligned<float> values_;
  std::vector<float*> block_sums_;
};

}  // namespace glmfeed::trainer::cpu
