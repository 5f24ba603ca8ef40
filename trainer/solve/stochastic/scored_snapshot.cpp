#include "trainer/solve/stochastic/scored_snapshot.hpp"

#include <cmath>

namespace glmfeed::trainer {

double model_gap(const ScoredSnapshot& scored, const Outputs& outputs,
                 const StepSizes& step_sizes) {
  double twice = 0;
  for (size_t k = 0; k < outputs.size(); ++k) {
    const Vector& coefficients = (*scored.snapshot.coefficients)[k];
    const Penalty& penalty = outputs.penalty(k);
    const Vector gradient = penalty.least_subgradient(
        coefficients, penalty.smooth_gradient(coefficients, scored.gradients[k]));
    twice += dot(gradient, step_sizes.outputs[k].natural(gradient));
  }
  return twice / 2;
}

// If each round leaves the same share of the gap, the gains still to come add up to it.
double estimate_gap(const ScoredSnapshot& earlier, const ScoredSnapshot& later,
                    const Outputs& outputs, const StepSizes& step_sizes, double scale) {
  const double own = model_gap(later, outputs, step_sizes);
  if (own <= 1e-20 * scale) return 0;
  const double rate = own / model_gap(earlier, outputs, step_sizes);
  const double gain = std::abs(earlier.value.objective - later.value.objective);
  return rate < 1 ? std::max(own, gain * std::max(1.0, rate / (1 - rate))) / scale : infinity;
}

Coefficients with_exact_zeros(const ScoredSnapshot& scored, const Outputs& outputs,
                              const StepSizes& step_sizes) {
  Coefficients coefficients = *scored.snapshot.coefficients;
  for (size_t k = 0; k < outputs.size(); ++k) {
    const Penalty& penalty = outputs.penalty(k);
    if (!penalty.has_lasso()) break;
    const StepSize& step_size = step_sizes.outputs[k];
    Vector alone = coefficients[k];
    add_scaled(alone, -1,
               step_size.natural(penalty.smooth_gradient(coefficients[k], scored.gradients[k])));
    penalty.proximal_step(alone, step_size.gains, 1);
    std::ranges::transform(coefficients[k], alone, coefficients[k].begin(),
                           [](double kept, double shrunk) { return shrunk == 0 ? 0 : kept; });
  }
  return coefficients;
}

}  // namespace glmfeed::trainer
