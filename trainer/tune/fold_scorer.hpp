// Scores fits on the rows that they left out.
#pragma once

#include "trainer/tune/fold_statistics.hpp"

namespace glmfeed::trainer {

// A snapshot of a fit's coefficients, and its scores on the fold that it left out.
struct ScoredFit {
  const Problem* problem = nullptr;
  std::vector<std::vector<double>> coefficients;
  int32_t fold = 0;
  std::vector<double> scores;  // By target, once scored. NaN where there is none.
  Sums held_out;               // The answer to the scorer's query, over its fold.
  Sums training;               // The same over the other folds, for a dispersion.
};

class FoldScorer {
 public:
  // All arguments must outlive it.
  FoldScorer(ProblemBuilder& builder, const FoldStatistics& fold_statistics, const Search& search)
      : builder_(builder), fold_statistics_(fold_statistics), search_(search) {}

  // An AUC is not a sum over rows, so `rank` computes it. Other metrics use `ask`, then `score`.
  [[nodiscard]] bool ranks() const { return search_.metric == Metric::auc; }
  [[nodiscard]] Query ask(const ScoredFit& scored_fit) const;
  [[nodiscard]] bool needs_dispersion(const ScoredFit& scored_fit) const {
    return search_.metric == Metric::log_loss && !scored_fit.problem->spec.likelihood.is_discrete();
  }
  void score(ScoredFit& scored_fit) const;
  void rank(std::span<ScoredFit* const> scored_fits) const;

  // Losses add up over the outputs, and other scores are averaged.
  [[nodiscard]] double overall(const ScoredFit& scored_fit) const;

 private:
  ProblemBuilder& builder_;
  const FoldStatistics& fold_statistics_;
  const Search& search_;
};

}  // namespace glmfeed::trainer
