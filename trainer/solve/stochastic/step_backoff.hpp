// Adapts the length of chosen steps to how the run goes.
#pragma once

#include "trainer/solve/stochastic/loss_monitor.hpp"
#include "trainer/solve/stochastic/stepper.hpp"

namespace glmfeed::trainer {

constexpr int64_t snapshots_in_pass = 10;

class StepBackoff {
 public:
  // The arguments must outlive it.
  StepBackoff(const Problem& problem, const StochasticSettings& settings, Stepper& stepper)
      : problem_(problem), settings_(settings), stepper_(stepper) {}

  // Returns whether this snapshot should measure the noise.
  bool before_snapshot();
  void after_snapshot(const Snapshot& snapshot);
  // Returns false if shorter steps are not to be tried.
  bool after_setback();
  void list_fields(Fields& field);

 private:
  const Problem& problem_;
  const StochasticSettings& settings_;
  Stepper& stepper_;
  int64_t snapshots_ = 0;
  int64_t next_renewal_ = 1;
  int setbacks_ = 0;
  int halvings_ = 0;  // By setbacks, and not yet undone.
  double damping_ = 1;
  double objective_at_noise_ = infinity;
};

}  // namespace glmfeed::trainer
