// Chooses the direction and the length of steps from the curvature and the noise of a sample.
#pragma once

#include "trainer/solve/curvature.hpp"
#include "trainer/solve/stochastic/loss_monitor.hpp"

namespace glmfeed::trainer {

// One output's step.
struct StepSize {
  Vector gains;                                // The inverse of each coefficient's curvature.
  std::shared_ptr<const Curvature> curvature;  // The preconditioner. If null, `gains` serve.
  double step = 0;
  double safe_step = 0;  // The longest stable step, on the scale of the option `step`.
  double momentum = 0;
  double longest_square = infinity;  // Caps a step's squared length in the curvature's norm.

  // The gradient over the curvature.
  [[nodiscard]] Vector natural(Vector gradient) const;
};

struct StepSizes {
  std::vector<StepSize> outputs;
  StepSchedule schedule;
  std::shared_ptr<const Vector> units;  // As in a query.
  double mean_weight = 1;

  // What a Newton step with these curvatures would gain.
  [[nodiscard]] double model_gap(const ScoredSnapshot& scored, const Outputs& all) const;
  // An average has few exact zeros. This zeroes the coefficients that a lasso would set to 0, each
  // on its own.
  [[nodiscard]] Coefficients with_exact_zeros(const ScoredSnapshot& scored,
                                              const Outputs& all) const;
};

// How far a linear predictor may move before its curvature changes much.
double move_unit(const Problem& problem);

// Whether minibatch steps are divided by the sample's whole Hessian.
bool is_whitened(const Problem& problem, const StochasticOptions& options);

// For steps near these coefficients. Nothing if the sample's sums there are not finite.
std::optional<StepSizes> choose_step_sizes(const Outputs& outputs,
                                           const StochasticSettings& settings,
                                           const Coefficients& coefficients);
// Only the curvatures, and as little damped as the sample allows: for estimating the gap, not for
// taking steps.
std::optional<StepSizes> choose_metric(const Outputs& outputs, const StochasticSettings& settings,
                                       const Coefficients& coefficients);

}  // namespace glmfeed::trainer
