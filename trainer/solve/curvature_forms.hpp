// The forms that a Curvature takes. Private to it.
#pragma once

#include "trainer/solve/curvature.hpp"

namespace glmfeed::trainer {

struct CurvatureSource {
  const CurvatureSums& sums;
  const Penalty& penalty;
  const SolverThreads& threads;
  const Problem& problem = penalty.problem();
  std::vector<bool> is_free;  // The coefficients to solve for, which are no probe's or alias's.
  bool checks_rank = false;   // A feature that is skipped for a small pivot becomes a probe.
};

// The objective's smooth curvature. From SumsWanted::diagonal, the blocks hold what is left of
// the features after taking out what they share with the intercept, and a term holds that.
Quadratic quadratic_of(const CurvatureSums& sums, const Penalty& penalty);

std::shared_ptr<Curvature> make_diagonal_curvature(const CurvatureSource& source);
std::shared_ptr<Curvature> make_table_curvature(const CurvatureSource& source);
std::shared_ptr<Curvature> make_whole_curvature(const CurvatureSource& source);

// Empty curvatures, for a checkpoint to be loaded into.
std::shared_ptr<Curvature> empty_diagonal_curvature();
std::shared_ptr<Curvature> empty_table_curvature(const SolverThreads& threads);
std::shared_ptr<Curvature> empty_whole_curvature();

}  // namespace glmfeed::trainer
