// The back end's real kernel sources, compiled for the CPU.
#include "kernel_shim.hpp"
// The shim must come first.
#include "trainer/backend/cuda/device_query.cu"
#include "trainer/backend/cuda/event_strategy.cu"
#include "trainer/backend/cuda/fused_strategy.cu"
#include "trainer/backend/cuda/library_strategies.cu"
