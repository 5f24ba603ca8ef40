// The folds of one data set, and statistics of the targets in each.
#pragma once

#include <set>

#include "trainer/family/tweedie_likelihood.hpp"
#include "trainer/fit/held_rows.hpp"
#include "trainer/fit/problem_builder.hpp"
#include "trainer/tune/tune.hpp"

namespace glmfeed::trainer {

class FoldStatistics {
 public:
  // It sweeps the rows only if groups, the metric or the fits need that. It may lower the search's
  // number of folds to that of the groups. `powers` are those of the trials that will be scored.
  FoldStatistics(ProblemBuilder& builder, const TuneOptions& options,
                 const std::set<double>& powers, Search& search);

  [[nodiscard]] const std::shared_ptr<const Folds>& folds() const { return folds_; }
  // A copy of the rows of each fold.
  [[nodiscard]] Batches split(const data::Batch& batch) const;
  // For a pseudo-R².
  [[nodiscard]] const Scorer& scorer(int32_t fold) const { return scorers_.at(fold); }
  // For the log-loss of a continuous family.
  [[nodiscard]] const TweedieLikelihood& likelihood(double power) const {
    return likelihoods_.at(power);
  }
  // For the log-loss of counts, and for an estimate of theta.
  [[nodiscard]] Histogram histogram(FoldChoice rows) const;
  // Whether a recording's unit has a spike in these rows.
  [[nodiscard]] bool fires(int64_t target, FoldChoice rows) const;

 private:
  void tally_targets(ProblemBuilder& builder, const Search& search);

  const data::Catalog& catalog_;
  std::shared_ptr<const Folds> folds_;
  std::vector<Scorer> scorers_;
  std::vector<Histogram> histograms_;
  std::map<double, TweedieLikelihood> likelihoods_;  // By power.
};

// Throws if one fold holds all rows of a class, or all counts above 0. A sample mostly settles it.
void check_folds(ProblemBuilder& builder, const Folds& folds, Metric metric);

}  // namespace glmfeed::trainer
