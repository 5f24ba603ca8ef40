// What a snapshot's sums over all rows say about the optimum.
#pragma once

#include "trainer/solve/stochastic/loss_monitor.hpp"
#include "trainer/solve/stochastic/step_size.hpp"

namespace glmfeed::trainer {

struct ScoredSnapshot {
  Snapshot snapshot;
  Outputs::Value value;
  Coefficients gradients;  // The mean loss's.
};

// What a Newton step with the step sizes' curvature would gain.
double model_gap(const ScoredSnapshot& scored, const Outputs& outputs, const StepSizes& step_sizes);

// The gap at the later of two anchors of SVRG, over `scale`. Infinite if they do not tell.
double estimate_gap(const ScoredSnapshot& earlier, const ScoredSnapshot& later,
                    const Outputs& outputs, const StepSizes& step_sizes, double scale);

// An average has few exact zeros. This zeroes the coefficients that a lasso would set to 0, each
// on its own.
Coefficients with_exact_zeros(const ScoredSnapshot& scored, const Outputs& outputs,
                              const StepSizes& step_sizes);

}  // namespace glmfeed::trainer
