// How a stochastic solver's run went.
#pragma once

#include "base/clock.hpp"
#include "trainer/query/problem.hpp"

namespace glmfeed::trainer {

struct TracePoint {
  double pass = 0;  // Passes done, with the fraction of the current one.
  int64_t iteration = 0;
  Seconds seconds = 0;  // From the start of the run.
  double objective = 0;
  double loss = 0;  // The objective less the penalty.
};

// The scores after a pass of a run that has validation rows. An error is the share of rows in the
// wrong class, or for other families the root of the mean squared error.
struct PassScores {
  double loss = 0;
  double error = 0;
  double validation_loss = 0;
  double validation_error = 0;
  double step_share = 1;  // The factor on the step size, lowered when a loss rises.
};

struct SgdTrace {
  int64_t minibatch = 0;
  double step = 0;  // The first output's first step size.
  double momentum = 0;
  StepSchedule schedule;
  int64_t iterations = 0;
  Seconds began = 0;     // When the solver set to work, with its sample at hand.
  double safe_step = 0;  // What `step` could safely have been.
  std::vector<TracePoint> trace;
  std::optional<TracePoint> target;  // Where the target loss was reached.
  std::optional<int64_t> best_pass;  // The pass that was kept for its validation loss.
};

void list_fields(Fields& field, TracePoint& point);
void list_fields(Fields& field, PassScores& scores);

}  // namespace glmfeed::trainer
