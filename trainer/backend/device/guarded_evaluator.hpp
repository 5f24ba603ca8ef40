// A GPU's evaluator that is trusted only with what it has got right on a small batch, and that the
// CPU can relieve.
#pragma once

#include "trainer/backend/device/gpu.hpp"
#include "trainer/backend/device/self_check.hpp"

namespace glmfeed::trainer {

// Hears why the GPU is given up. It returns the evaluator that takes over, or throws.
using Relief = std::function<std::unique_ptr<Evaluator>(const std::string& reason)>;

// Each sort of query is checked when it first comes, so that no library is loaded for a check
// alone. If a check or the GPU fails, the call turns to `relief` and throws BackEndReplaced.
std::unique_ptr<Evaluator> make_guarded_evaluator(const Gpu& gpu, const CudaSettings& settings,
                                                  const FitKind& kind, Relief relief);

}  // namespace glmfeed::trainer
