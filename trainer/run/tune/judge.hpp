// Scores fits on the rows that they left out.
#pragma once

#include "trainer/run/tune/folding.hpp"

namespace glmfeed {

// A fit as it was at some time.
struct Submission {
  const Problem* problem = nullptr;
  std::vector<std::vector<double>> weights;
  int32_t fold = 0;
  std::vector<double> scores;  // By target, once judged. NaN where there is none.
  Sums held_out;               // The answer to the judge's query, over its fold.
  Sums training;               // The same over the other folds, for a dispersion.
};

class Judge {
 public:
  // All arguments must outlive it.
  Judge(Groundwork& ground, const Folding& folding, const Search& search, int64_t threads)
      : ground_(ground), folding_(folding), search_(search), threads_(threads) {}

  // An AUC is no sum. It takes `rank`, and any other metric takes `ask` and `score`.
  [[nodiscard]] bool ranks() const { return search_.metric == Metric::auc; }
  [[nodiscard]] Query ask(const Submission& submission) const;
  [[nodiscard]] bool needs_dispersion(const Submission& submission) const {
    return search_.metric == Metric::log_loss && !submission.problem->spec.likelihood.is_discrete();
  }
  void score(Submission& submission) const;
  void rank(std::span<Submission* const> submissions) const;

  // Losses add up over the outputs, and other scores are averaged.
  [[nodiscard]] double overall(const Submission& submission) const;

 private:
  [[nodiscard]] double saturated_log_likelihood(const Submission& submission) const;
  [[nodiscard]] double continuous_log_loss(const Submission& submission, size_t output) const;

  Groundwork& ground_;
  const Folding& folding_;
  const Search& search_;
  int64_t threads_;
};

}  // namespace glmfeed
