// One of a search's fits, from waiting for its turn to its end.
#pragma once

#include "trainer/fit/fit.hpp"

namespace glmfeed::trainer {

class FoldFit {
 public:
  // A lead is a rough fit that others start from.
  enum class Role { trial, lead };

  FoldFit(FitOptions options, FoldChoice rows, Role role, std::shared_ptr<const FoldFit> lead = {})
      : options_(std::move(options)), rows_(rows), role_(role), lead_(std::move(lead)) {}

  [[nodiscard]] const FitOptions& options() const { return options_; }
  [[nodiscard]] FoldChoice rows() const { return rows_; }
  [[nodiscard]] bool is_ready() const {
    return !has_ended_ && !solver_ && (!lead_ || lead_->has_ended_);
  }
  [[nodiscard]] bool is_running() const { return solver_ != nullptr; }
  [[nodiscard]] bool has_ended() const { return has_ended_; }
  // Empty unless a lead got somewhere.
  [[nodiscard]] std::vector<std::vector<double>> starts() const;

  // `names` are those of the targets, and must outlive it.
  void start(Problem problem, std::unique_ptr<Solver> solver, int64_t bytes,
             std::span<const std::string> names);
  void fail(std::string reason);

  // While it runs: what it waits for.
  [[nodiscard]] Rows wanted_rows() const { return query_.rows; }
  Query take_query() { return std::move(query_); }
  // A fault of its own ends it, and is no exception.
  void tell(const Sums& sums);

  [[nodiscard]] int64_t bytes() const { return solver_ ? bytes_ : 0; }
  [[nodiscard]] int64_t passes() const { return passes_; }
  [[nodiscard]] double objective() const { return objective_; }  // NaN before the first pass.
  [[nodiscard]] const std::string& failure() const { return failure_; }
  // These two are for one that has made a pass and has not failed.
  [[nodiscard]] const Problem& problem() const { return problem_; }
  [[nodiscard]] std::vector<std::vector<double>> coefficients() const;

 private:
  void go_on();

  FitOptions options_;
  FoldChoice rows_;
  Role role_;
  std::shared_ptr<const FoldFit> lead_;
  Problem problem_;
  std::unique_ptr<Solver> solver_;
  int64_t bytes_ = 0;
  std::span<const std::string> names_;
  Query query_;
  int64_t passes_ = 0;
  double objective_ = NAN;
  bool has_ended_ = false;
  std::string failure_;
  std::vector<std::vector<double>> coefficients_;
};

}  // namespace glmfeed::trainer
