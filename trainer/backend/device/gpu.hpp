// Loads the CUDA module, and finds the card that it will use.
#pragma once

#include "trainer/backend/device/cuda_module.hpp"
#include "wire/error.hpp"

namespace glmfeed {

// This machine has no NVIDIA driver, so nobody expects a GPU to be used.
class NoGpu : public Error {
 public:
  explicit NoGpu(const std::string& message) : Error(Fault::run, message) {}
};

struct Gpu {
  // Throws NoGpu, or an Error that says why the GPU cannot be used. The module stays loaded.
  static Gpu open();

  const CudaModule* module = nullptr;
  Card card;
};

}  // namespace glmfeed
