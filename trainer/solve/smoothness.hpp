// Chooses the strengths of smooth penalties by restricted maximum likelihood (REML).
//
// It does so for the quadratic model of the loss at the current coefficients, as mgcv's bam does.
// That needs only the sums of a Newton step, and so no pass of its own.
#pragma once

#include "trainer/solve/curvature.hpp"

namespace glmfeed::trainer {

struct SmoothnessSums {
  const CurvatureSums& curvature;
  const Vector& coefficients;
  const ColumnSums& at_coefficients;
  std::optional<double> pearson;  // Pearson's statistic there, if the dispersion is unknown.
  double positive_share = 1;      // As in Output.
};

struct SmoothnessChoice {
  Vector strengths;
  Vector freedom;  // The effective degrees of freedom of each term.
};

// Starts from the penalty's strengths where those are above 0. It keeps them if `may_move` is
// false, or if the criterion is within `tolerance` times the mean loss of its optimum.
SmoothnessChoice choose_smoothness(const SmoothnessSums& sums, const Penalty& penalty,
                                   double tolerance, bool may_move, const SolverThreads& threads);

}  // namespace glmfeed::trainer
