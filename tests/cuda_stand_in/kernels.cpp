// The back end's real kernel sources, compiled for the CPU.
#include "kernel_shim.hpp"
// The shim must come first.
#include "trainer/backend/cuda/event_kernels.cu"
#include "trainer/backend/cuda/fused_kernel.cu"
#include "trainer/backend/cuda/panel_kernels.cu"
