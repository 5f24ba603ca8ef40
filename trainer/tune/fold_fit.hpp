// One fit of a search, on some of the folds: it waits for its turn, runs, and keeps its result.
#pragma once

#include "trainer/fit/solver_run.hpp"

namespace glmfeed::trainer {

class FoldFit {
 public:
  // A lead is a rough fit from which trials with neighbouring alphas warm start.
  enum class Role { trial, lead };

  FoldFit(FitOptions options, FoldChoice rows, Role role, std::shared_ptr<const FoldFit> lead = {})
      : options_(std::move(options)), rows_(rows), role_(role), lead_(std::move(lead)) {}

  [[nodiscard]] const FitOptions& options() const { return options_; }
  [[nodiscard]] FoldChoice rows() const { return rows_; }
  [[nodiscard]] bool is_ready() const {
    return !has_ended_ && !run_ && (!lead_ || lead_->has_ended_);
  }
  [[nodiscard]] bool has_ended() const { return has_ended_; }
  // The lead's coefficients. Empty if there is no lead, or if it failed.
  [[nodiscard]] std::vector<std::vector<double>> starts() const;

  // `names` are those of the targets, and must outlive it.
  void start(Problem problem, std::unique_ptr<SolverRun> run, std::span<const std::string> names);
  void fail(std::string reason);

  [[nodiscard]] SolverRun* run() const { return run_.get(); }  // Null unless it is running.
  // Call it after each step of the driver. An Error of the solver fails the fit, and is not thrown.
  void update();

  [[nodiscard]] int64_t bytes() const { return run_ ? run_->bytes() : 0; }
  [[nodiscard]] int64_t passes() const { return passes_; }
  [[nodiscard]] double objective() const { return objective_; }  // NaN before the first pass.
  [[nodiscard]] const std::string& failure() const { return failure_; }
  // The problem and coefficients are valid after a pass, unless the fit has failed.
  [[nodiscard]] const Problem& problem() const { return problem_; }
  [[nodiscard]] std::vector<std::vector<double>> coefficients() const;

 private:
  void end_if_stopped();

  FitOptions options_;
  FoldChoice rows_;
  Role role_;
  std::shared_ptr<const FoldFit> lead_;
  Problem problem_;
  std::unique_ptr<SolverRun> run_;
  std::span<const std::string> names_;
  int64_t passes_ = 0;
  double objective_ = NAN;
  bool has_ended_ = false;
  std::string failure_;
  std::vector<std::vector<double>> coefficients_;
};

}  // namespace glmfeed::trainer
