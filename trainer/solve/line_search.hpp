// Accepts or rejects a trial step, and shortens one that failed. Every trial costs a pass.
#pragma once

namespace glmfeed::trainer {

// The objective along a step, from its start (0) to its end (1).
struct StepTrial {
  double start_objective = 0;
  double start_slope = 0;
  double end_objective = 0;
  double end_slope = 0;
  double max_predictor_change = 0;  // Over all rows, if it was measured.
};

// `noise` is the change in the objective that rounding alone can cause.
bool is_acceptable(const StepTrial& trial, double noise);

// The factor by which to shorten the step after its `failures`-th failure.
double shortening(const StepTrial& trial, int failures);

}  // namespace glmfeed::trainer
