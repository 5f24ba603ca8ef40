// The back end's real kernel sources, compiled for the CPU.
#include "kernel_shim.hpp"
// The shim must come first.
#include "trainer/backend/cuda/expand_kernel.cu"
#include "trainer/backend/cuda/fused_kernel.cu"
#include "trainer/backend/cuda/history_kernel.cu"
#include "trainer/backend/cuda/keyed_kernels.cu"
#include "trainer/backend/cuda/link_kernel.cu"
#include "trainer/backend/cuda/missing_kernel.cu"
#include "trainer/backend/cuda/product_kernels.cu"
#include "trainer/backend/cuda/tensor_kernel.cu"
