// What the kernels share: the families' maths on the device, and launching.
//
// No kernel uses atomics: each sum has one owner and a fixed order, so it repeats to the last bit.
#pragma once

#include <cmath>

#include "trainer/backend/cuda/device_query.hpp"

namespace glmfeed::trainer::cuda {

constexpr int block_threads = 256;

using Real = double;
using std::abs;
using std::erfc;
using std::exp;
using std::expm1;
using std::log;
using std::log1p;

__device__ inline double choose(bool condition, double a, double b) { return condition ? a : b; }
__device__ inline bool any(bool condition) { return condition; }

#define GLMFEED_MATH __device__ inline
#include "trainer/family/family_math.inc"
#undef GLMFEED_MATH

// `row` points to the row's `outputs` values.
__device__ inline Point point_at(const LinkColumn& column, const double* row, int64_t outputs,
                                 bool has_row_terms, double eta) {
  const double y = column.coding(row[column.target]);
  if (has_row_terms) eta += row[outputs - 1];
  const Point point = with_maths(column.rule, [=](auto maths) { return maths.at(y, eta); });
  return has_row_terms ? weighted(point, row[outputs - 2], column.rule.measure) : point;
}

// For loops in which the whole grid strides over the items.
__device__ inline int64_t first_item() {
  return static_cast<int64_t>(blockIdx.x) * block_threads + threadIdx.x;
}
__device__ inline int64_t item_stride() { return static_cast<int64_t>(gridDim.x) * block_threads; }

inline int64_t blocks_for(int64_t items, int64_t most = 4096) {
  const int64_t blocks = (items + block_threads - 1) / block_threads;
  return blocks < most ? blocks : most;
}

// Without the <<< >>> syntax, so that these sources are also plain C++ for the tests. Every pointer
// among the arguments is to device memory. `action` is as for `check`.
template <class... Parameters, class... Arguments>
void launch(const Stream& stream, std::string_view action, void (*kernel)(Parameters...),
            int64_t blocks, const Arguments&... arguments) {
  if (blocks == 0) return;
  cudaLaunchConfig_t config{};
  config.gridDim = dim3(static_cast<unsigned>(blocks));
  config.blockDim = dim3(block_threads);
  config.stream = stream.get();
  check(cudaLaunchKernelEx(&config, kernel, arguments...), action);
}

}  // namespace glmfeed::trainer::cuda
