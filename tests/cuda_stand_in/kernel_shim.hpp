// Makes kernel sources plain C++: a stack for each CUDA thread, one block after another.
#pragma once

#include <cuda_runtime.h>

// NOLINTBEGIN(readability-identifier-naming): the names are CUDA's.
#define __global__
#define __device__
#define __grid_constant__
#define __launch_bounds__(...)
#define __shared__ static

extern dim3 threadIdx;
extern dim3 blockIdx;
extern dim3 gridDim;

void __syncthreads();

template <class T>
T __ldg(const T* address) {
  return *address;
}
inline int __popc(unsigned bits) { return __builtin_popcount(bits); }
inline void atomicMax(unsigned long long* address, unsigned long long value) {
  unsigned long long old = 0;
  std::memcpy(&old, address, sizeof(old));
  if (value > old) std::memcpy(address, &value, sizeof(value));
}
// NOLINTEND(readability-identifier-naming)

namespace stand_in {
// Returns when every thread of every block has run. Calls must not overlap.
void run_grid(unsigned blocks, unsigned threads, const std::function<void()>& thread);
}  // namespace stand_in
