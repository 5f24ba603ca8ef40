// The limits of the CUDA back end that the choice of a device must know too.
#pragma once

#include <cstdint>

namespace glmfeed::trainer {

constexpr int least_capability = 80;
// The limits of the kernel that sums gradients with one read of the rows. Each gradient reads them
// anew, and beyond a few gradients, widening them once is cheaper.
constexpr int64_t max_fused_features = 4096;
constexpr int64_t max_fused_gradients = 4;

}  // namespace glmfeed::trainer
