// The limits of the CUDA back end that the choice of a device must know too.
#pragma once

#include <cstdint>

#include "design/design.hpp"

namespace glmfeed::trainer {

constexpr int least_capability = 75;
// Where float32 is faster than float64 by more than this, early passes use it.
constexpr int weak_float64_ratio = 4;
// The limits of the kernel that sums gradients with one read of the rows. Each gradient reads them
// anew, and beyond a few gradients, one product for all is cheaper.
constexpr int64_t max_fused_features = 4096;
constexpr int64_t max_fused_gradients = 4;
// A feature that fewer than one in this many rows has is summed by key, not as a dense column.
constexpr int64_t most_dense_ratio = 16;

// Whether few enough of a recording's sources are in a row's history to sum each over its own rows.
inline bool has_sparse_spikes(const design::Design& design) {
  return design.spikes_per_row <= 0.2 * static_cast<double>(design.history()->sources());
}

}  // namespace glmfeed::trainer
