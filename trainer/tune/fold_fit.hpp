// One fit of a search, on some of the folds: it waits for its turn, runs, and keeps its result.
#pragma once

#include "trainer/fit/solver_run.hpp"

namespace glmfeed::trainer {

struct FoldFit {
  FitOptions options;
  FoldChoice rows;
  // A lead is a rough fit from which trials with neighbouring alphas warm start.
  std::shared_ptr<FoldFit> lead;
  bool is_lead = false;

  Problem problem;                     // Set when it starts.
  std::span<const std::string> names;  // Those of the targets.
  std::unique_ptr<SolverRun> run;      // Null unless it is running.
  int64_t passes = 0;
  double objective = NAN;  // NaN before the first pass.
  bool has_ended = false;
  std::string failure;
  std::vector<std::vector<double>> result;  // Empty until it ends, and if it fails.

  [[nodiscard]] bool is_ready() const { return !has_ended && !run && (!lead || lead->has_ended); }
  // Valid after a pass, unless the fit has failed.
  [[nodiscard]] std::vector<std::vector<double>> coefficients() const {
    return run ? run->solver().coefficients() : result;
  }
  // Call it after each step of the driver. An Error of the solver fails the fit, and is not thrown.
  void update();
  void end_if_stopped();
  void fail(std::string reason);
};

}  // namespace glmfeed::trainer
