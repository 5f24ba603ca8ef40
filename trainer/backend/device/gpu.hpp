// Loads the CUDA module, and starts the card that it will use.
#pragma once

#include <future>

#include "trainer/backend/device/cuda_module.hpp"
#include "trainer/backend/device/driver.hpp"

namespace glmfeed::trainer {

struct Gpu {
  // Starts the calling thread's current card, on another thread, since that takes up to seconds.
  // The result throws NoGpu, or an Error that says why the GPU cannot be used. The module stays
  // loaded.
  static std::shared_future<Gpu> start();
  static Gpu open() { return start().get(); }

  [[nodiscard]] std::unique_ptr<Evaluator> make_evaluator(CudaSettings settings) const {
    settings.card = card.number;
    return module->make_evaluator(settings);
  }

  const CudaModule* module = nullptr;
  Card card;
};

}  // namespace glmfeed::trainer
