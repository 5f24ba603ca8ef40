// Gives a search's fits their problems and solvers.
#pragma once

#include "trainer/execute/minibatches.hpp"
#include "trainer/fit/held_rows.hpp"
#include "trainer/tune/fold_fit.hpp"
#include "trainer/tune/fold_statistics.hpp"

namespace glmfeed::trainer {

// Stochastic fits run in cohorts: those that start together walk through the same minibatches.
class FitMaker {
 public:
  // `common` has what all fits share. All arguments must outlive it.
  FitMaker(Feed& feed, ProblemBuilder& builder, const FoldStatistics& fold_statistics,
           const FitOptions& common)
      : feed_(feed), builder_(builder), fold_statistics_(fold_statistics), common_(common) {}

  // It leaves out the units that never fire in those rows.
  Problem problem(const ModelSpec& spec, FoldChoice rows);
  // Whether a start from a neighbour on the path saves such a fit any work.
  bool wants_lead(const FitOptions& options);

  // Call it while no fit runs.
  void begin_cohort() { minibatches_.reset(); }
  // Whether any fit may start now.
  [[nodiscard]] bool takes_more() const { return !minibatches_ || is_cohort_open_; }
  enum class Start { made, lacks_memory, needs_other_cohort };
  // With no `spare_bytes`, memory is no reason to wait. A fit that cannot be made fails.
  Start try_start(FoldFit& fit, std::optional<int64_t> spare_bytes);

  [[nodiscard]] int64_t sample_rows() const { return sample_rows_; }
  // Whether the rows of a minibatch are already those that its one fit wants.
  [[nodiscard]] bool are_minibatches_sifted() const { return common_.method == Method::hogwild; }
  Sums evaluate_minibatch(const Query& query);
  [[nodiscard]] bool is_within_pass() const { return minibatches_->is_within_pass(); }

 private:
  struct Probe {
    StochasticSettings settings;
    std::vector<Batches> by_fold;
  };

  void lend_probe(StochasticSettings& settings, const Problem& problem, FoldChoice rows);
  [[nodiscard]] std::unique_ptr<Solver> make_descent(const Problem& problem, const Plan& plan,
                                                     const FoldFit& fit) const;
  std::unique_ptr<Solver> make_stochastic(const Problem& problem, const FoldFit& fit);

  Feed& feed_;
  ProblemBuilder& builder_;
  const FoldStatistics& fold_statistics_;
  const FitOptions& common_;
  std::map<double, Problem> problems_;  // By power or theta.
  std::unique_ptr<Minibatches> minibatches_;
  int64_t sample_rows_ = 0;
  int64_t cohort_minibatch_ = 0;
  bool is_cohort_open_ = false;
  std::map<bool, Probe> probes_;  // By whether there is a penalty.
};

}  // namespace glmfeed::trainer
