// Makes kernel sources plain C++: a thread for each CUDA thread, one block after another.
#pragma once

#include <cuda_runtime.h>

// NOLINTBEGIN(readability-identifier-naming): the names are CUDA's.
#define __global__
#define __device__
#define __grid_constant__
#define __launch_bounds__(...)
#define __shared__ static

extern constinit thread_local dim3 threadIdx;
extern constinit thread_local dim3 blockIdx;
extern constinit thread_local dim3 gridDim;

void __syncthreads();

template <class T>
T __ldcs(const T* address) {
  return *address;
}
// NOLINTEND(readability-identifier-naming)

namespace stand_in {
// Returns when every thread of every block has run. Calls must not overlap.
void run_grid(unsigned blocks, unsigned threads, const std::function<void()>& thread);
}  // namespace stand_in
