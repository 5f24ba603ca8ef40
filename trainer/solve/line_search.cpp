#include "trainer/solve/line_search.hpp"

#include <algorithm>
#include <cmath>

namespace glmfeed::trainer {

bool is_acceptable(const StepTrial& trial, double noise) {
  constexpr double sufficient_decrease = 1e-4;
  const double change = trial.end_objective - trial.start_objective;
  if (!std::isfinite(change) || !std::isfinite(trial.end_slope)) return false;
  if (-trial.start_slope > noise) return change <= sufficient_decrease * trial.start_slope;
  // The objective cannot resolve so short a step, but the slope still can.
  return change <= noise && trial.end_slope <= -0.9 * trial.start_slope;
}

double shortening(const StepTrial& trial, int failures) {
  // Where the slope would cross zero if it were linear.
  const double crossing = trial.start_slope / (trial.start_slope - trial.end_slope);
  // The curvature grows by at most e for each unit of predictor change, so this much of a Newton
  // step descends.
  const double safe = trial.max_predictor_change > 0
                          ? std::log1p(trial.max_predictor_change) / trial.max_predictor_change
                          : 0;
  // Both can be far too timid, when one row overflows or has a predictor change that does not
  // matter.
  double factor = std::pow(0.1, failures);
  for (const double candidate : {crossing, safe}) {
    if (std::isfinite(candidate)) factor = std::max(factor, candidate);
  }
  return std::min(factor, 0.5);
}

}  // namespace glmfeed::trainer
